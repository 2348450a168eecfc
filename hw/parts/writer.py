"""The end of a unit's pipeline."""

from amaranth import Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.parts.buffers import SkidBuffer
from tilewright.hw.parts.logic import low_mask
from tilewright.hw.ports import address_bits, write_port
from tilewright.isa.machine import Architecture


class Writer(wiring.Component):
    """Writes the first `bytes` bytes of each line, and pulses `finished` after the one marked `last`.

    Latency 1 to the port and 2 to `finished`; one line a cycle. `i.ready` is a register, so it can enable
    a whole pipeline.
    """

    def __init__(self, arch: Architecture) -> None:
        self._line = data.StructLayout(
            {
                "address": address_bits(arch),
                "bytes": range(arch.line_bytes + 1),
                "last": 1,
                "data": 8 * arch.line_bytes,
            }
        )
        super().__init__(
            {"i": In(stream.Signature(self._line)), "port": Out(write_port(arch)), "finished": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = SkidBuffer(self._line)
        wiring.connect(m, wiring.flipped(self.i), buffer.i)
        line, port = buffer.o.payload, self.port
        m.d.comb += [
            port.valid.eq(buffer.o.valid),
            port.payload.address.eq(line.address),
            port.payload.mask.eq(low_mask(line.bytes, len(port.payload.mask))),
            port.payload.data.eq(line.data),
            buffer.o.ready.eq(port.ready),
        ]
        m.d.sync += self.finished.eq(port.valid & port.ready & line.last)
        return m
