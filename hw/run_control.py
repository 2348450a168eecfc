"""Starts and ends runs."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.queue import PC_BITS
from tilewright.hw.sequencer.unit import fault_bits
from tilewright.isa.machine import WORD_BITS, Machine


def host_signature(machine: Machine) -> wiring.Signature:
    """The fields of the registers that control a run, as the host sees them. The commands are pulses."""
    commands = {name: Out(1) for name in ("start", "reset", "acknowledge")}
    settings = {"interrupt": 1, "freeze": 1, "cycle_limit": WORD_BITS, "freeze_at": WORD_BITS}
    status = {
        "busy": 1,
        "done": 1,
        "fault": fault_bits(machine),
        "fault_pc": PC_BITS,
        "core": range(machine.arch.cores),
    }
    return wiring.Signature(
        commands
        | {name: Out(width) for name, width in settings.items()}
        | {name: In(width) for name, width in status.items()}
    )


def verdict_layout(machine: Machine) -> data.StructLayout:
    """Whether a core has `finished`, and with what fault. Until then `pc` says how far it has come."""
    return data.StructLayout(
        {"finished": 1, "fault": fault_bits(machine), "pc": PC_BITS, "core": range(machine.arch.cores)}
    )


class RunControl(wiring.Component):
    """A run lasts from the cycle after `start` to the cycle of the verdict or of the cycle limit.

    The core is `active` from the run's second cycle, or as soon after as the bus has finished with the
    run before. A `start` during a run is ignored, unless it comes with a `reset`.
    """

    def __init__(self, machine: Machine) -> None:
        self._timeout = machine.faults["timeout"].code
        super().__init__(
            {
                "host": In(host_signature(machine)),
                "verdict": In(verdict_layout(machine)),
                "bus_idle": In(1),
                "active": Out(1),
                "clear_counters": Out(1),
                "counting": Out(1),
                "irq": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        host, verdict = self.host, self.verdict
        running, frozen = Signal(), Signal()
        # The counters may be frozen, so the limits need a clock of their own.
        cycle = Signal(WORD_BITS)

        def reached(limit: Value) -> Value:
            return (limit != 0) & (cycle >= limit)

        def end_run(*, done: int, fault: Value | int) -> None:
            m.d.sync += [running.eq(0), self.active.eq(0), host.done.eq(done), host.fault.eq(fault)]
            m.d.sync += [
                host.fault_pc.eq(Mux(fault, verdict.pc, 0)),
                host.core.eq(Mux(fault, verdict.core, 0)),
            ]

        m.d.comb += [
            host.busy.eq(running | ~self.bus_idle),
            self.clear_counters.eq(host.start & (host.reset | ~running)),
            self.counting.eq(running & ~frozen & ~host.freeze),
            self.irq.eq(host.done & host.interrupt),
        ]
        with m.If(host.acknowledge):
            m.d.sync += host.done.eq(0)
        with m.If(running):
            m.d.sync += [
                cycle.eq(cycle + 1),
                frozen.eq(frozen | reached(host.freeze_at)),
                self.active.eq(self.active | self.bus_idle),
            ]
            with m.If(self.active & verdict.finished):
                end_run(done=1, fault=verdict.fault)
            with m.Elif(reached(host.cycle_limit)):
                end_run(done=1, fault=self._timeout)
        with m.If(host.reset | self.clear_counters):
            end_run(done=0, fault=0)
        with m.If(self.clear_counters):
            m.d.sync += [running.eq(1), cycle.eq(1), frozen.eq(0)]
        return m
