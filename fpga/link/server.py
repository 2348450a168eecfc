"""Carries out the host's requests."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.fpga.link import protocol
from tilewright.fpga.link.access import ByteAccess
from tilewright.fpga.link.framing import CRC, Framer
from tilewright.fpga.link.inbox import Inbox
from tilewright.fpga.link.protocol import Operation, Status
from tilewright.fpga.link.uart import Uart
from tilewright.fpga.memory.words import word_port
from tilewright.hw.axi_lite import ADDRESS_BITS, AXI_LITE
from tilewright.hw.parts.logic import named, registered


class LinkServer(wiring.Component):
    """Answers each intact request while `serving` is set. `damaged` pulses for any other frame.

    A write with the tag of the request before is a retry, and is answered without being done again.
    """

    def __init__(self, word_bytes: int, *, memory_bytes: int, clock_mhz: float, baud: int) -> None:
        self._word_bytes, self._memory_bytes, self._cycles_per_bit = (
            word_bytes,
            memory_bytes,
            clock_mhz * 1e6 / baud,
        )
        self._greeting = protocol.GREETING.pack(protocol.VERSION, memory_bytes, round(clock_mhz * 1e6))
        super().__init__(
            {"rx": In(1, init=1), "tx": Out(1, init=1), "serving": Out(1), "damaged": Out(1)}
            | {"memory": Out(word_port(word_bytes)), "registers": Out(AXI_LITE)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.uart = uart = Uart(self._cycles_per_bit)
        m.submodules.inbox = inbox = Inbox()
        m.submodules.framer = framer = Framer()
        m.submodules.access = access = ByteAccess(self._word_bytes)
        wiring.connect(m, framer.line, uart.send)
        wiring.connect(m, access.memory, wiring.flipped(self.memory))
        wiring.connect(m, access.registers, wiring.flipped(self.registers))
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        m.d.comb += [inbox.line_arrives.eq(uart.arrives), inbox.line_byte.eq(uart.byte)]
        m.d.comb += [self.serving.eq(inbox.request.valid), self.damaged.eq(inbox.damaged)]
        self._serve(m, inbox, access, framer)
        return m

    def _serve(self, m: Module, inbox: Inbox, access: ByteAccess, framer: Framer) -> None:
        m.submodules.checksum = checksum = CRC.create()
        request, reply = inbox.request.payload, framer.message

        def is_one_of(*operations: Operation) -> Value:
            return request.operation.matches(*operations)

        opens, sums = is_one_of(Operation.OPEN), is_one_of(Operation.CHECKSUM)
        brings_data = is_one_of(Operation.WRITE, Operation.SET)
        opened, last_tag, status = Signal(), Signal.like(request.tag), Signal(8)
        left, index, byte = Signal.like(request.count), Signal.like(inbox.index), Signal(8)
        m.d.comb += [inbox.index.eq(index), checksum.data.eq(byte)]
        m.d.sync += [
            access.write.eq(brings_data | is_one_of(Operation.CLEAR)),
            access.in_registers.eq(is_one_of(Operation.GET, Operation.SET)),
            access.byte.eq(Mux(brings_data, inbox.byte, 0)),
        ]
        end = registered(m, request.address + request.count, "end")
        fits = end <= Mux(access.in_registers, 1 << ADDRESS_BITS, self._memory_bytes)
        is_whole = inbox.payload_bytes == Mux(brings_data, request.count, 0)
        legal = named(m, is_one_of(*Operation) & fits & is_whole, "legal")

        def send(value: Value, following: str) -> None:
            """All of `value`, from its lowest byte."""
            last = index == len(value) // 8 - 1
            m.d.comb += [reply.valid.eq(1), reply.p.byte.eq(value.word_select(index[:4], 8))]
            with m.If(reply.ready):
                m.d.sync += index.eq(Mux(last, 0, index + 1))
                with m.If(last):
                    m.next = following

        with m.FSM():
            with m.State("wait"), m.If(inbox.request.valid):
                m.next = "judge"
            with m.State("judge"):
                allowed = legal & (opened | opens)
                repeats = access.write & (request.tag == last_tag)
                m.d.comb += checksum.start.eq(1)
                m.d.sync += [
                    status.eq(Mux(allowed, Status.DONE, Mux(legal, Status.CLOSED, Status.REFUSED))),
                    left.eq(Mux(allowed & ~repeats & ~opens, request.count, 0)),
                    opened.eq(opened | opens & legal),
                    last_tag.eq(request.tag),
                    access.address.eq(request.address),
                    access.continues.eq(0),
                    index.eq(0),
                ]
                m.next = "head"
            with m.State("head"):
                send(Cat(request.tag, status), "next")
            with m.State("next"):
                with m.If(left != 0):
                    m.next = "look up"
                with m.Elif((status == Status.DONE) & (opens | sums)):
                    m.next = "summary"
                with m.Else():
                    m.next = "end"
            with m.State("look up"):
                m.next = "access"
            with m.State("access"):
                m.d.comb += access.valid.eq(1)
                m.d.sync += byte.eq(access.result)
                with m.If(access.done):
                    m.d.sync += [access.address.eq(access.address + 1), access.continues.eq(1)]
                    m.d.sync += [left.eq(left - 1), index.eq(index + access.write)]
                    m.next = "use"
            with m.State("use"):
                m.d.comb += checksum.valid.eq(sums)
                with m.If(access.write | sums):
                    m.next = "next"
                with m.Else():
                    send(byte, "next")
            with m.State("summary"):
                with m.If(opens):
                    send(Const(int.from_bytes(self._greeting, "little"), 8 * len(self._greeting)), "end")
                with m.Else():
                    send(checksum.crc, "end")
            with m.State("end"):
                m.d.comb += [reply.valid.eq(1), reply.p.ends.eq(1), inbox.request.ready.eq(reply.ready)]
                with m.If(reply.ready):
                    m.next = "wait"
