"""The link's way to memory and registers, a byte at a time."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.fpga.memory.words import word_port
from tilewright.hw.axi_lite import AXI_LITE


class ByteAccess(wiring.Component):
    """Hold `valid` and the rest until `done`, which comes with the `result` of a read.

    A read that `continues` the one before stays with its word, so a register is read in one piece.
    """

    def __init__(self, word_bytes: int) -> None:
        self._word_bytes = word_bytes
        inputs = {"valid": 1, "write": 1, "in_registers": 1, "continues": 1, "address": 32, "byte": 8}
        super().__init__(
            {name: In(width) for name, width in inputs.items()}
            | {
                "done": Out(1),
                "result": Out(8),
                "memory": Out(word_port(word_bytes)),
                "registers": Out(AXI_LITE),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, request, axi = Module(), self.memory.request, self.registers
        lane = Mux(self.in_registers, self.address[:2], self.address[: exact_log2(self._word_bytes)])
        word, has_address, has_data = Signal.like(self.memory.data), Signal(), Signal()
        m.d.comb += [
            request.p.write.eq(self.write),
            request.p.address.eq(self.address),
            request.p.data.eq(self.byte.replicate(self._word_bytes)),
            request.p.strobe.eq(1 << lane),
            axi.awaddr.eq(self.address),
            axi.araddr.eq(self.address),
            axi.wdata.eq(self.byte.replicate(len(axi.wstrb))),
            axi.wstrb.eq(1 << lane),
            axi.bready.eq(1),
            axi.rready.eq(1),
            self.result.eq(word.word_select(lane, 8)),
        ]
        with m.FSM():
            with m.State("idle"):
                m.d.sync += [has_address.eq(0), has_data.eq(0)]
                with m.If(self.valid & ~self.write & self.continues & (lane != 0)):
                    m.next = "done"
                with m.Elif(self.valid & self.in_registers):
                    m.next = "register"
                with m.Elif(self.valid):
                    m.next = "memory"
            with m.State("register"):
                m.d.comb += [
                    axi.awvalid.eq(self.write & ~has_address),
                    axi.wvalid.eq(self.write & ~has_data),
                    axi.arvalid.eq(~self.write & ~has_address),
                ]
                m.d.sync += has_address.eq(has_address | axi.awready | axi.arready)
                m.d.sync += [has_data.eq(has_data | axi.wready), word.eq(axi.rdata)]
                with m.If(axi.bvalid | axi.rvalid):
                    m.next = "done"
            with m.State("memory"):
                m.d.comb += request.valid.eq(~has_address)
                m.d.sync += [has_address.eq(has_address | request.ready), word.eq(self.memory.data)]
                with m.If(Mux(self.write, request.ready, self.memory.arrives)):
                    m.next = "done"
            with m.State("done"):
                m.d.comb += self.done.eq(1)
                m.next = "idle"
        return m
