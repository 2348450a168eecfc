"""Runs programs on a synthesised netlist, in the testbench of the RTL, and adds up their energy."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tilewright.asic.estimate import Energy
from tilewright.asic.library import Library
from tilewright.asic.netlist import Netlist
from tilewright.asic.power import cycle_energy, toggle_energies
from tilewright.asic.technology import Technology
from tilewright.asic.timing import Timing
from tilewright.hw.top import Top
from tilewright.isa.execution import Job, Outcome
from tilewright.isa.machine import Machine
from tilewright.isa.resources import temporary_folder
from tilewright.sim.design import build_testbench
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.sim.tools import find_simulator

_RAM_PORTS = ("read_enable", "read_address", "read_data", "write_enable", "write_address", "write_data")

# No output of the top depends on an input within a cycle, so all of them can change at the clock's edge.
_WRAPPER = """\
module tilewright_top (input clk, {ports});
  import "DPI-C" function void gates_power_up(input string path, input int seed);
  import "DPI-C" function void gates_clock(
    input bit [{inputs}:0] in, output bit [{outputs}:0] out, input int counts);
  import "DPI-C" function void gates_save(input string path);
  string netlist, counts;
  int seed;
  bit [{outputs}:0] next, now;
  bit counted;
  wire counting = tb.running && !tb.interrupted;
  initial
    if ($value$plusargs("netlist=%s", netlist) && $value$plusargs("counts=%s", counts)
        && $value$plusargs("noise=%d", seed)) gates_power_up(netlist, seed);
  assign {{{output_names}}} = now;
  assign {{{traces}}} = 0;
  always @(posedge clk) begin
    gates_clock({{{input_names}}}, next, counting);
    if (counted && !counting) gates_save(counts);
    now <= next;
    counted <= counting;
  end
endmodule
"""


class GateLevel:
    """A back end on a netlist that was powered up at random. It keeps what the runs so far have spent."""

    def __init__(
        self, simulation: Simulation, counts: Path, energies: Mapping[str, np.ndarray], idle: float
    ) -> None:
        self._simulation, self._counts, self._energies, self._idle = simulation, counts, energies, idle
        self._cycles = 0

    def run(self, job: Job, cycle_limit: int) -> Outcome:
        outcome = self._simulation.run(job, Conditions(cycle_limit))
        self._cycles += outcome.counters["cycles"]
        return outcome

    def spent(self) -> Energy:
        """Leaves out external memory."""
        if not self._cycles:
            return Energy(0, 0, 0)
        counts = np.fromfile(self._counts, np.uint64)
        toggles, accesses = np.split(counts, [len(self._energies["nets"])])
        logic = toggles @ self._energies["nets"] + self._cycles * self._idle
        return Energy(float(logic) / 1e6, float(accesses @ self._energies["rams"]) / 1e6, 0)


@contextmanager
def gate_level(
    machine: Machine,
    netlist: Netlist,
    timing: Timing,
    library: Library,
    technology: Technology,
    seed: int = 0,
) -> Iterator[GateLevel]:
    nets = toggle_energies(netlist, timing, library.volts)
    energies = {"nets": nets, "rams": np.array([technology.access_pj(each.shape) for each in netlist.macros])}
    with temporary_folder("gates") as folder:
        wrapper, image, counts = folder / "wrapper.v", folder / "netlist.bin", folder / "counts.bin"
        wrapper.write_text(_wrapper(machine, netlist))
        image.write_bytes(
            b"".join(np.array([len(each), *each], np.uint32).tobytes() for each in _lists(netlist))
        )
        simulator = {"gates.cpp": Path(__file__).with_name("gates.cpp").read_text()}
        build = build_testbench(machine, find_simulator("verilator"), wrapper, more_sources=simulator)
        plusargs = [f"+netlist={image}", f"+counts={counts}"]
        with Simulation(machine, build=build, seed=seed, writes=False, plusargs=plusargs) as simulation:
            yield GateLevel(simulation, counts, energies, cycle_energy(netlist, timing, nets))


def _driven(netlist: Netlist) -> dict[str, Sequence[int]]:
    return {name: nets for name, nets in netlist.inputs.items() if name != "clk"}


def _wrapper(machine: Machine, netlist: Netlist) -> str:
    top = Top(machine)
    traces = {name: getattr(top, name) for name in top.signature.members if name.startswith("trace_")}
    inputs, outputs = _driven(netlist), netlist.outputs
    sides = ("input", inputs), ("output", outputs), ("output", traces)
    return _WRAPPER.format(
        ports=", ".join(
            f"{way} [{len(nets) - 1}:0] {name}" for way, ports in sides for name, nets in ports.items()
        ),
        inputs=sum(map(len, inputs.values())) - 1,
        outputs=sum(map(len, outputs.values())) - 1,
        input_names=", ".join(reversed(inputs)),
        output_names=", ".join(reversed(list(outputs))),
        traces=", ".join(traces),
    )


def _lists(netlist: Netlist) -> Iterator[Sequence[int]]:
    """In the order in which `gates.cpp` reads them."""
    gates = [*netlist.logic, *netlist.flip_flops]
    nets, inputs = netlist.rows(gates)
    uses, logic = [len(each.nets) for each in gates], sum(len(each.nets) for each in netlist.logic)
    order = np.append(np.argsort(netlist.levels[nets[:logic]], kind="stable"), np.arange(logic, len(nets)))
    widths = np.repeat([len(each.cell.inputs) for each in gates], uses)[order]
    tables = np.repeat(np.cumsum([0, *(len(each.output.truth) for each in gates[:-1])]), uses)[order]
    input_nets = inputs[order][np.arange(inputs.shape[1]) < widths[:, None]]
    yield [logic, len(netlist.macros)]
    for array in (
        *(nets[order], tables, np.append(0, np.cumsum(widths)), input_nets),
        np.concatenate([each.output.truth for each in gates]),
        np.append(0, np.cumsum(np.bincount(input_nets, minlength=netlist.size))),
        np.repeat(np.arange(len(nets)), widths)[np.argsort(input_nets, kind="stable")],
    ):
        yield array.tolist()
    for ports in (_driven(netlist), netlist.outputs):
        yield [net for bits in ports.values() for net in bits]
    yield from (netlist.inputs["clk"], netlist.clocks.tolist())
    yield np.setdiff1d(netlist.clocks, netlist.inputs["clk"]).tolist()
    for macro in netlist.macros:
        yield from (macro.ports.get(name) or macro.ports["address"] for name in _RAM_PORTS)
