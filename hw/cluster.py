"""Several cores, with what lies between them."""

from collections.abc import Callable, Sequence
from functools import reduce

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.arbiter import BusArbiter
from tilewright.hw.bus import core_bus
from tilewright.hw.core import activity_layout, trace_signature
from tilewright.hw.counters import PEAKS
from tilewright.hw.events import Events
from tilewright.hw.run_control import verdict_layout
from tilewright.hw.segments import SEGMENT_PORT
from tilewright.isa.machine import Machine

#: Makes a component with the ports of a core, which is in reset while the value is set.
CoreMaker = Callable[[Value], wiring.Component]


def held_in_reset(component: wiring.Component, reset: Value) -> wiring.Component:
    return ResetInserter(reset)(component)


class Cluster(wiring.Component):
    """Runs core 0 while `active`, and each other core from the cycle after its `spawn`.

    The verdict is a core's own as soon as that has a fault other than waiting. Otherwise it comes when no
    started core can move.
    """

    def __init__(self, machine: Machine, make_core: CoreMaker) -> None:
        self._machine, self._make_core, cores = machine, make_core, machine.arch.cores
        super().__init__(
            {
                "active": In(1),
                "bus": Out(core_bus(machine.arch)),
                "writer": Out(range(cores)),
                "segments": Out(SEGMENT_PORT).array(cores),
                "verdict": Out(verdict_layout(machine)),
                "activity": Out(activity_layout(machine, cores)),
                "traces": Out(trace_signature(machine)).array(cores),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, arch = Module(), self._machine.arch
        arbiter, events = BusArbiter(arch), Events(self._machine, arch.cores)
        m.submodules.arbiter = held_in_reset(arbiter, ~self.active)
        m.submodules.events = held_in_reset(events, ~self.active)
        wiring.connect(m, arbiter.shared, wiring.flipped(self.bus))
        m.d.comb += self.writer.eq(arbiter.writer)

        started = Signal(arch.cores, init=1)
        cores = [self._make_core(~(self.active & runs)) for runs in started]
        m.d.sync += started.eq(Mux(self.active, started | cores[0].spawn, 1))
        for index, core in enumerate(cores):
            m.submodules[f"core{index}"] = core
            wiring.connect(m, core.bus, arbiter.cores[index])
            wiring.connect(m, core.peers, events.units[index])
            wiring.connect(m, core.segments, wiring.flipped(self.segments[index]))
            wiring.connect(m, core.trace, wiring.flipped(self.traces[index]))
            if index:
                with m.If(~started[index]):
                    m.d.sync += core.entry.eq(cores[0].spawn_target)
        self._judge(m, cores, started, events.overflow)

        for name, _ in self.activity.shape():
            amounts = [core.activity[name] for core in cores]
            total = reduce(lambda a, b: Mux(a > b, a, b), amounts) if name in PEAKS else sum(amounts)
            m.d.comb += self.activity[name].eq(
                {"cycles": 1, "bus_contention": arbiter.contention}.get(name, total)
            )
        return m

    def _judge(self, m: Module, cores: Sequence[wiring.Component], started: Value, overflow: Value) -> None:
        """Later statements override earlier ones, so the lowest core is named."""
        faults, verdict = self._machine.faults, self.verdict
        stuck = [core.verdict.finished & (core.verdict.fault != 0) for core in cores]
        failed = [
            flag & (core.verdict.fault != faults["deadlock"].code)
            for flag, core in zip(stuck, cores, strict=True)
        ]
        settled = (Cat(core.verdict.finished for core in cores) | ~started).all()
        m.d.comb += [
            verdict.finished.eq(settled | Cat(failed).any() | overflow),
            verdict.pc.eq(cores[0].verdict.pc),
        ]
        for flags in (stuck, failed):
            for index, core in reversed(list(enumerate(cores))):
                with m.If(flags[index]):
                    m.d.comb += [
                        verdict.fault.eq(core.verdict.fault),
                        verdict.pc.eq(core.verdict.pc),
                        verdict.core.eq(index),
                    ]
        with m.If(overflow):
            m.d.comb += verdict.fault.eq(faults["event_overflow"].code)
