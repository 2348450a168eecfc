"""A queue in LUT RAM."""

from amaranth import Module, Mux, Shape
from amaranth.hdl import ShapeLike
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

#: Shallow memories would waste block RAMs, whose outputs are slow too.
LUT_RAM = {"ram_style": "distributed"}


class Fifo(wiring.Component):
    """Holds exactly `depth` items. Latency 1, or 2 if the output is `registered`; one item a cycle."""

    def __init__(self, shape: ShapeLike, depth: int, *, registered: bool = False) -> None:
        self._shape, self._depth, self._registered = shape, depth, registered
        super().__init__(
            {
                "i": In(stream.Signature(shape)),
                "o": Out(stream.Signature(shape)),
                "level": Out(range(depth + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pointer_bits = max(1, (self._depth - 1).bit_length())
        m.submodules.rows = rows = memory.Memory(
            shape=Shape.cast(self._shape), depth=1 << pointer_bits, init=[], attrs=LUT_RAM
        )
        write, read = rows.write_port(), rows.read_port(domain="sync" if self._registered else "comb")
        push, pop = self.i.valid & self.i.ready, self.o.valid & self.o.ready
        m.d.comb += [
            self.i.ready.eq(self.level != self._depth),
            write.en.eq(push),
            write.data.eq(self.i.payload),
            self.o.payload.eq(read.data),
        ]
        with m.If(push != pop):
            m.d.sync += self.level.eq(self.level + Mux(push, 1, -1))
        with m.If(push):
            m.d.sync += write.addr.eq(write.addr + 1)

        if self._registered:
            stored, vacant = self.level != self.o.valid, self.o.ready | ~self.o.valid
            m.d.comb += read.en.eq(stored & vacant)
            with m.If(vacant):
                m.d.sync += self.o.valid.eq(stored)
        else:
            m.d.comb += self.o.valid.eq(self.level != 0)
        with m.If(read.en if self._registered else pop):
            m.d.sync += read.addr.eq(read.addr + 1)
        return m
