"""Flags, escapes and checksums, in hardware."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from tilewright.fpga.link.protocol import CRC_BYTES, ESCAPE, ESCAPE_MASK, FLAG

#: The CRC of zlib, a byte at a time.
CRC = CRC32_ISO_HDLC(data_width=8)


class Deframer(wiring.Component):
    """Gives a frame's bytes, its checksum's too, and then `ends`, with `intact` if that was right."""

    line_arrives: In(1)
    line_byte: In(8)
    arrives: Out(1)
    byte: Out(8)
    ends: Out(1)
    intact: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC.create()
        escaped, is_flag, is_escape = Signal(), self.line_byte == FLAG, self.line_byte == ESCAPE
        m.d.comb += [crc.valid.eq(self.arrives), crc.data.eq(self.byte), crc.start.eq(self.ends)]
        m.d.sync += [
            self.arrives.eq(self.line_arrives & ~is_flag & ~is_escape),
            self.byte.eq(self.line_byte ^ Mux(escaped, ESCAPE_MASK, 0)),
            self.ends.eq(self.line_arrives & is_flag),
            self.intact.eq(crc.match_detected),
        ]
        with m.If(self.line_arrives):
            m.d.sync += escaped.eq(is_escape)
        return m


class Framer(wiring.Component):
    """Frames the bytes of `message`. An item with `ends` holds no byte, and closes the frame."""

    message: In(stream.Signature(data.StructLayout({"byte": 8, "ends": 1})))
    line: Out(stream.Signature(8))

    def elaborate(self, platform: object) -> Module:
        m, message, line = Module(), self.message, self.line
        m.submodules.crc = crc = CRC.create()
        byte, escaped, sent = Signal(8), Signal(), Signal(range(CRC_BYTES + 1))
        m.d.comb += crc.data.eq(message.p.byte)
        with m.FSM():
            with m.State("open"):
                m.d.comb += [line.valid.eq(message.valid), line.payload.eq(FLAG), crc.start.eq(1)]
                m.d.sync += sent.eq(0)
                with m.If(line.valid & line.ready):
                    m.next = "choose"
            with m.State("choose"):
                with m.If(message.valid & ~message.p.ends):
                    m.d.comb += [message.ready.eq(1), crc.valid.eq(1)]
                    m.d.sync += byte.eq(message.p.byte)
                    m.next = "send"
                with m.Elif(message.valid & (sent < CRC_BYTES)):
                    m.d.sync += [byte.eq(crc.crc.word_select(sent, 8)), sent.eq(sent + 1)]
                    m.next = "send"
                with m.Elif(message.valid):
                    m.d.comb += [line.valid.eq(1), line.payload.eq(FLAG), message.ready.eq(line.ready)]
                    with m.If(line.ready):
                        m.next = "open"
            with m.State("send"):
                escapes = byte.matches(FLAG, ESCAPE) & ~escaped
                m.d.comb += line.valid.eq(1)
                m.d.comb += line.payload.eq(Mux(escapes, ESCAPE, byte ^ Mux(escaped, ESCAPE_MASK, 0)))
                with m.If(line.ready):
                    m.d.sync += escaped.eq(escapes)
                    with m.If(~escapes):
                        m.next = "choose"
        return m
