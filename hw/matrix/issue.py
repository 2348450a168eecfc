"""Decides in each cycle whether the next slot may enter the array."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.matrix.layouts import slot
from tilewright.hw.parts.logic import named
from tilewright.isa.machine import Architecture


class SlotIssuer(wiring.Component):
    """Sets `issue` unless the slot must wait. Latency 0; the two stall flags come a cycle late.

    A pass starts once its weights are loaded, and at least `rows` cycles after the one before. A slot that
    emits `pixel` also waits for that pixel's earlier sums, and for room if it is `queued` for the drain.
    """

    def __init__(self, arch: Architecture) -> None:
        self._rows = arch.rows
        super().__init__(
            {
                "valid": In(1),
                "slot": In(slot(arch)),
                "weights_loaded": In(1),
                "sums_blocked": In(1),
                "has_room": In(1),
                "issue": Out(1),
                "starts_pass": Out(1),
                "pixel": Out(range(arch.accumulator_rows)),
                "queued": Out(1),
                "weight_stall": Out(1),
                "drain_stall": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, head = Module(), self.slot
        first, rest = Signal(init=1), Signal(range(self._rows))
        waits = named(
            m, first & (~self.weights_loaded | rest.any()) | head.emits & self.sums_blocked, "waits"
        )
        lacks_room = self.queued & ~self.has_room
        m.d.comb += [
            self.queued.eq(head.emits & head.control.route.to_drain | head.last & head.control.reports),
            self.issue.eq(self.valid & ~waits & ~lacks_room),
            self.starts_pass.eq(self.issue & first),
        ]
        m.d.sync += [
            rest.eq(Mux(self.starts_pass, self._rows - 1, rest - rest.any())),
            self.weight_stall.eq(self.valid & waits),
            self.drain_stall.eq(self.valid & ~waits & lacks_room),
        ]
        with m.If(self.issue):
            m.d.sync += [first.eq(head.last), self.pixel.eq(Mux(head.last, 0, self.pixel + head.emits))]
        return m
