"""A synthesised netlist as arrays, with its area by block."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright.asic.library import MOST_INPUTS, Cell, Floats, Library, Output
from tilewright.asic.synthesis import REGISTER
from tilewright.hw.verilog.netlist import TOP_MODULE
from tilewright.isa.collector import collector_paused
from tilewright.isa.machine import Machine
from tilewright.isa.rams import RamShape, machine_rams

Nets = NDArray[np.int64]

#: The first pattern that is found in a register's name gives its block.
BLOCKS = {
    "queues": r"core\d*\.(backlog|\w+_queue|events)\.",
    "sequencer": r"core\d*\.sequencer\.",
    "scratchpad": r"core\d*\.scratchpad\.|reader\.|writer\.",
    "dma": r"core\d*\.(load|store)\.",
    "array": r"\.matrix\.(\w*array|edge|accumulator|results)\.",
    "drain": r"\.matrix\.drain\.",
    "matrix control": r"\.matrix\.",
    "vector": r"\.vector\.",
    "ports and counters": "",
}


class Gates(NamedTuple):
    """All uses of one output of one cell. `shares` splits a cell among the outputs that are used."""

    cell: Cell
    output: Output
    inputs: Nets
    nets: Nets
    shares: Floats


class Macro(NamedTuple):
    shape: RamShape
    ports: Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Netlist:
    """Nets 0 and 1 are those constants. `names` has those of the registers' nets."""

    size: int
    gates: Sequence[Gates]
    macros: Sequence[Macro]
    inputs: Mapping[str, Sequence[int]]
    outputs: Mapping[str, Sequence[int]]
    names: Mapping[int, str]

    @property
    def logic(self) -> Iterator[Gates]:
        return (each for each in self.gates if each.cell.clock is None)

    @property
    def flip_flops(self) -> Iterator[Gates]:
        return (each for each in self.gates if each.cell.clock is not None)

    @cached_property
    def levels(self) -> Nets:
        """For each net, the most gates before it."""
        nets, inputs = self.rows(list(self.logic))
        levels = np.zeros(self.size, np.int64)
        while not np.array_equal(deeper := levels[inputs].max(axis=1) + 1, levels[nets]):
            levels[nets] = deeper
        return levels

    @cached_property
    def loads(self) -> Floats:
        """For each net, the capacitance of its pins."""
        loads = np.zeros(self.size)
        for each in self.gates:
            for pin, nets in zip(each.cell.inputs, each.inputs.T, strict=True):
                np.add.at(loads, nets, pin.capacitance * each.shares)
        return loads

    @cached_property
    def clocks(self) -> Nets:
        """The net that clocks each flip-flop."""
        return np.concatenate([each.inputs[:, each.cell.clock] for each in self.flip_flops])

    def rows(self, gates: Sequence[Gates]) -> tuple[Nets, Nets]:
        """The net of each gate, and its inputs, with zeros for those that it lacks."""
        padded = (np.pad(each.inputs, ((0, 0), (0, MOST_INPUTS - each.inputs.shape[1]))) for each in gates)
        return np.concatenate([each.nets for each in gates]), np.concatenate(list(padded))

    def blocks(self, blocks: Mapping[str, str] = BLOCKS) -> dict[str, float]:
        """In square millimetres. A gate belongs to a register or a RAM that it leads to."""
        patterns, owners = [re.compile(text) for text in blocks.values()], np.full(self.size, -1)
        for net, name in self.names.items():
            owners[net] = next(index for index, pattern in enumerate(patterns) if pattern.search(name))
        nets, inputs = self.rows(self.gates)
        is_register = np.isin(nets, np.concatenate([each.nets for each in self.flip_flops]))
        # Registers come first, and then the logic from its far end. Those without a name go by their users.
        order = np.where(is_register, self.levels.max() + 1, self.levels[nets])
        for _ in range(2):
            for level in range(order.max(), 0, -1):
                rows = (order == level) & (owners[nets] >= 0)
                found, given = inputs[rows].ravel(), np.repeat(owners[nets[rows]], MOST_INPUTS)
                owners[found[owners[found] < 0]] = given[owners[found] < 0]
        areas = np.concatenate([each.cell.area * each.shares for each in self.gates])
        totals = np.bincount(owners[nets] % len(blocks), areas, len(blocks)) / 1e6
        return dict(zip(blocks, totals.tolist(), strict=True))


@collector_paused()
def read_netlist(text: str, library: Library, machine: Machine) -> Netlist:
    """From the JSON that `synthesis.py` has Yosys write."""
    module = json.loads(text)["modules"][TOP_MODULE]
    shapes = {rams.shape.module: rams.shape for rams in machine_rams(machine)}
    found: dict[tuple[str, str], list[list[int]]] = {}
    macros, names, fed = [], _register_names(module), dict[int, Any]()
    for name, instance in module["cells"].items():
        kind = instance["type"]
        wired = {port: _nets(bits) for port, bits in instance["connections"].items()}
        if kind in shapes:
            macros.append(Macro(shapes[kind], wired))
            fed |= {net: name for port, nets in wired.items() for net in nets if port != "clk"}
        elif cell := library.cells.get(kind):
            used = [pin for pin in cell.outputs if wired.get(pin)]
            for pin in used:
                row = [len(used), wired[pin][0], *(wired[each.name][0] for each in cell.inputs)]
                found.setdefault((kind, pin), []).append(row)
        elif kind != "$scopeinfo":
            raise ValueError(f"{kind} was not mapped to the library's cells")
    gates = []
    for (kind, pin), listed in found.items():
        rows, cell = np.array(listed), library.cells[kind]
        gates.append(Gates(cell, cell.outputs[pin], rows[:, 2:], rows[:, 1], 1 / rows[:, 0]))
    inputs, outputs = (
        {name: _nets(port["bits"]) for name, port in module["ports"].items() if port["direction"] == way}
        for way in ("input", "output")
    )
    size = 1 + max(max(_nets(wire["bits"]), default=1) for wire in module["netnames"].values())
    return Netlist(size, gates, macros, inputs, outputs, fed | names)


def _nets(bits: Sequence[int | str]) -> list[int]:
    return [bit if isinstance(bit, int) else int(bit == "1") for bit in bits]


def _register_names(module: Mapping[str, Any]) -> dict[int, str]:
    """A memory's rows are named by their numbers."""
    return {
        net: name + f"[{index}]" * (len(wire["bits"]) > 1)
        for name, wire in module["netnames"].items()
        if REGISTER in wire["attributes"] or re.search(r"^[^$].*\w\[\d+\]$", name)
        for index, net in enumerate(_nets(wire["bits"]))
        if net > 1
    }
