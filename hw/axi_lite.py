"""The AXI4-Lite control port."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.axi import channel_signature
from tilewright.hw.bus import keep_bytes

ADDRESS_BITS = 12

#: AXI4-Lite under its standard names, as the host sees it.
AXI_LITE = channel_signature(
    {
        "aw": (Out, {"addr": ADDRESS_BITS}),
        "w": (Out, {"data": 32, "strb": 4}),
        "b": (In, {"resp": 2}),
        "ar": (Out, {"addr": ADDRESS_BITS}),
        "r": (In, {"data": 32, "resp": 2}),
    }
)

#: Whole words. `current` is the combinational value at `address`; `write` replaces it with `new`.
REGISTER_PORT = wiring.Signature(
    {"address": Out(ADDRESS_BITS), "current": In(32), "write": Out(1), "new": Out(32)}
)


class AxiLiteSubordinate(wiring.Component):
    """Serves one access at a time, always with OKAY: a read in 3 cycles and a write in 4.

    A write first reads the word, which supplies the bytes whose strobe is off.
    """

    axi: In(AXI_LITE)
    registers: Out(REGISTER_PORT)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi, registers = self.axi, self.registers
        wrote_last = Signal()
        with m.FSM():
            with m.State("idle"):
                # Reads and writes take turns, so that neither starves.
                with m.If(axi.awvalid & axi.wvalid & ~(axi.arvalid & wrote_last)):
                    m.d.sync += [registers.address[2:].eq(axi.awaddr[2:]), wrote_last.eq(1)]
                    m.next = "merge"
                with m.Elif(axi.arvalid):
                    m.d.sync += [registers.address[2:].eq(axi.araddr[2:]), wrote_last.eq(0)]
                    m.next = "read"
            with m.State("merge"):
                m.d.comb += [axi.awready.eq(1), axi.wready.eq(1)]
                m.d.sync += registers.new.eq(
                    keep_bytes(axi.wdata, axi.wstrb) | keep_bytes(registers.current, ~axi.wstrb)
                )
                m.next = "write"
            with m.State("write"):
                m.d.comb += registers.write.eq(1)
                m.next = "acknowledge"
            with m.State("acknowledge"):
                m.d.comb += axi.bvalid.eq(1)
                with m.If(axi.bready):
                    m.next = "idle"
            with m.State("read"):
                m.d.comb += axi.arready.eq(1)
                m.d.sync += axi.rdata.eq(registers.current)
                m.next = "answer"
            with m.State("answer"):
                m.d.comb += axi.rvalid.eq(1)
                with m.If(axi.rready):
                    m.next = "idle"
        return m
