"""Registers at the price of a small RAM."""

from amaranth import Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.parts.fifo import LUT_RAM


class RegisterFile(wiring.Component):
    """`count` registers that read as zero after a reset, as does any index beyond them.

    Reads are combinational and see a write in the next cycle.
    """

    def __init__(self, *, count: int, width: int, readers: int) -> None:
        self._count, self._width = count, width
        write = wiring.Signature({"valid": Out(1), "index": Out(16), "value": Out(width)})
        read = wiring.Signature({"index": Out(16), "value": In(width)})
        super().__init__({"write": In(write), "read": In(read).array(readers)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.rows = rows = memory.Memory(shape=self._width, depth=self._count, init=[], attrs=LUT_RAM)
        # A reset cannot clear a RAM, but it can clear these.
        written = Signal(self._count)

        write = rows.write_port()
        m.d.comb += [
            write.en.eq(self.write.valid & (self.write.index < self._count)),
            write.addr.eq(self.write.index),
            write.data.eq(self.write.value),
        ]
        with m.If(write.en):
            m.d.sync += written.eq(written | 1 << write.addr)

        for port in self.read:
            read = rows.read_port(domain="comb")
            known = (port.index < self._count) & written.bit_select(read.addr, 1)
            m.d.comb += [read.addr.eq(port.index), port.value.eq(Mux(known, read.data, 0))]
        return m
