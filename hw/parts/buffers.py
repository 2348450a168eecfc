"""Stream registers whose `ready` comes from a flip-flop."""

from amaranth import Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.parts.logic import named, registered


class SkidBuffer(wiring.Component):
    """Registers a stream in both directions. Latency 1; one item a cycle; holds two."""

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        incoming = Value.cast(self.i.payload)
        spare_valid = Signal()
        spare = registered(m, incoming, "spare", enable=self.i.valid & self.i.ready)
        moves = named(m, self.o.ready | ~self.o.valid, "moves")
        offered = named(m, spare_valid | self.i.valid, "offered")
        front = registered(m, Mux(spare_valid, spare, incoming), "front", enable=moves & offered)
        m.d.comb += [self.i.ready.eq(~spare_valid), self.o.payload.eq(front)]
        m.d.sync += [self.o.valid.eq(offered | ~moves), spare_valid.eq(offered & ~moves)]
        return m


class RegisterQueue(wiring.Component):
    """A chain of registers, which costs no multiplexers. Latency `depth`; an item every second cycle."""

    def __init__(self, shape: ShapeLike, *, depth: int) -> None:
        self._depth = depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        full = [Signal(name=f"full_{index}") for index in range(self._depth)]
        offered = [self.i.valid, *full]
        wanted = [*(~flag for flag in full), self.o.ready]
        item = Value.cast(self.i.payload)
        for index, flag in enumerate(full):
            item = registered(m, item, f"item_{index}", enable=offered[index] & ~flag)
            m.d.sync += flag.eq(Mux(flag, ~wanted[index + 1], offered[index]))
        m.d.comb += [self.i.ready.eq(~full[0]), self.o.valid.eq(full[-1]), self.o.payload.eq(item)]
        return m
