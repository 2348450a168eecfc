"""The matrix unit."""

from collections.abc import Sequence

from amaranth import Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out, connect, flipped

from tilewright.hw.matrix.accumulator import Accumulator
from tilewright.hw.matrix.array import SystolicArray
from tilewright.hw.matrix.drain import Drain
from tilewright.hw.matrix.edge import InputEdge
from tilewright.hw.matrix.float_array import FloatArray
from tilewright.hw.matrix.inputs import InputFetcher
from tilewright.hw.matrix.issue import SlotIssuer
from tilewright.hw.matrix.layouts import SUM, input_pass
from tilewright.hw.matrix.passes import PassSplitter
from tilewright.hw.matrix.results import ResultQueue
from tilewright.hw.matrix.weights import WeightLoader
from tilewright.hw.parts.buffers import RegisterQueue
from tilewright.hw.parts.logic import delay_line, named, registered
from tilewright.hw.ports import command_layout, read_port, unit_instructions, unit_members, write_port
from tilewright.isa.machine import Machine
from tilewright.isa.pipeline import DRAIN_JOBS, EDGE_LATENCY, PE_PRODUCT_LATENCY


class MatrixUnit(wiring.Component):
    """Runs convolutions as passes over the array, and drains their sums behind it.

    Bank conflicts aside, a pass takes max(slots, rows) cycles, and none is lost between groups or commands.
    An idle unit issues its first slot `MATRIX_STARTUP` cycles after the handshake, plus one a row of weights.
    `mac_busy` and the stall flags describe the cycle before.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        super().__init__(
            {
                **unit_members(machine, "matrix"),
                **{name: Out(read_port(machine.arch)) for name in ("inputs", "weights", "params")},
                "write": Out(write_port(machine.arch)),
                **{name: Out(1) for name in ("mac_busy", "depthwise_busy", "weight_stall", "drain_stall")},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, machine = Module(), self._machine
        if not unit_instructions(machine, "matrix"):
            return m
        m.submodules.splitter = splitter = PassSplitter(machine)
        m.submodules.jobs = jobs = RegisterQueue(command_layout(machine, "matrix"), depth=DRAIN_JOBS)
        m.d.comb += self.command.ready.eq(splitter.command.ready & jobs.i.ready)
        for consumer in (splitter.command, jobs.i):
            m.d.comb += [
                consumer.valid.eq(self.command.valid & self.command.ready),
                consumer.payload.eq(self.command.payload),
            ]

        # The inputs' passes wait in a queue, so that the weights can run a pass ahead of them.
        m.submodules.pending = pending = RegisterQueue(input_pass(machine), depth=1)
        m.submodules.input_fetcher = fetcher = InputFetcher(machine)
        m.submodules.weight_loader = loader = WeightLoader(machine.arch)
        connect(m, splitter.inputs, pending.i)
        connect(m, pending.o, fetcher.passes)
        connect(m, splitter.weights, loader.passes)
        connect(m, fetcher.port, flipped(self.inputs))
        connect(m, loader.port, flipped(self.weights))

        m.submodules.results = results = ResultQueue(machine.arch)
        self._sum(m, fetcher, loader, results)

        m.submodules.drain = drain = Drain(machine)
        connect(m, jobs.o, drain.jobs)
        connect(m, results.o, drain.sums)
        connect(m, drain.params, flipped(self.params))
        connect(m, drain.write, flipped(self.write))
        m.d.comb += self.retire.eq(drain.retire)
        return m

    def _sum(self, m: Module, fetcher: InputFetcher, loader: WeightLoader, results: ResultQueue) -> None:
        """The part that never stalls, from a slot's issue to its sums."""
        arch = self._machine.arch
        m.submodules.issuer = issuer = SlotIssuer(arch)
        m.submodules.edge = edge = InputEdge(arch)
        m.submodules.array = array = SystolicArray(arch, product_latency=PE_PRODUCT_LATENCY)
        m.submodules.accumulator = accumulator = Accumulator(
            arch, top_latency=EDGE_LATENCY + PE_PRODUCT_LATENCY
        )
        slot = fetcher.slots.payload.tag
        connect(m, edge.activations, array.activations)
        m.d.comb += [
            issuer.valid.eq(fetcher.slots.valid),
            issuer.slot.eq(slot),
            issuer.weights_loaded.eq(loader.loaded),
            issuer.sums_blocked.eq(accumulator.blocked),
            issuer.has_room.eq(results.has_room),
            fetcher.slots.ready.eq(issuer.issue),
            loader.taken.eq(issuer.starts_pass),
            edge.valid.eq(issuer.issue),
            edge.slot.eq(slot),
            edge.line.eq(fetcher.slots.payload.data),
            array.load_row.eq(loader.load_row),
            array.depth.eq(registered(m, slot.control.depth, "depth")),
            accumulator.issue.eq(issuer.issue & slot.emits),
            accumulator.pixel.eq(issuer.pixel),
            accumulator.route.eq(slot.control.route),
            accumulator.queued.eq(issuer.queued),
            results.reserve.eq(issuer.issue & issuer.queued),
            results.push.eq(accumulator.push),
            self.weight_stall.eq(issuer.weight_stall),
            self.drain_stall.eq(issuer.drain_stall),
        ]
        _join(m, loader.weights, array.weights)
        _join(m, accumulator.top, array.top)
        bottom_next, bottom = array.bottom_next, array.bottom
        if arch.floats:
            m.submodules.float_array = floats = FloatArray(arch)
            m.d.comb += [getattr(floats, name).eq(getattr(edge, name)) for name in ("valid", "slot", "line")]
            m.d.comb += [floats.load_row.eq(array.load_row), floats.switch.eq(array.switch)]
            for row, taps in zip(edge.activations.window, floats.window, strict=False):
                _join(m, row, taps)
            _join(m, loader.halves, floats.halves)
            _join(m, accumulator.top, floats.top)
            age = EDGE_LATENCY + PE_PRODUCT_LATENCY + arch.rows - 1
            are_floats = delay_line(m, slot.control.floats, age, "floats")[-1]
            pairs = enumerate(zip(floats.bottom_next, bottom_next, strict=True))
            bottom_next = [named(m, Mux(are_floats, *pair), f"bottom_next{i}", SUM) for i, pair in pairs]
            bottom = [registered(m, total, f"bottom{i}") for i, total in enumerate(bottom_next)]
        _join(m, bottom_next, accumulator.bottom_next)
        _join(m, bottom, accumulator.bottom)
        _join(m, bottom, results.columns)
        m.d.sync += [array.switch.eq(issuer.starts_pass), self.mac_busy.eq(issuer.issue)]
        m.d.sync += self.depthwise_busy.eq(issuer.issue & slot.control.depthwise)


def _join(m: Module, sources: Sequence[Value], sinks: Sequence[Value]) -> None:
    m.d.comb += [sink.eq(source) for source, sink in zip(sources, sinks, strict=True)]
