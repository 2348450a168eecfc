"""The AXI4-Lite subordinate, under any host that keeps the handshake."""

from amaranth import Cat, Mux

from tilewright.hw.axi_lite import AxiLiteSubordinate
from tilewright.isa.machine import Machine
from tilewright.verification.formal.harness import Harness, implies


def axi_lite(h: Harness, machine: Machine) -> None:
    port = AxiLiteSubordinate()
    probe, axi, registers = h.mount("port", port), port.axi, port.registers
    for valid, ready, payload in (
        (axi.awvalid, axi.awready, axi.awaddr),
        (axi.wvalid, axi.wready, Cat(axi.wdata, axi.wstrb)),
        (axi.arvalid, axi.arready, axi.araddr),
    ):
        h.assume(
            "the host holds each valid and its payload until ready",
            h.holds_until_ready(valid, ready, payload),
        )
    writes, reads = axi.awvalid & axi.awready, axi.arvalid & axi.arready
    acknowledges, answers = axi.bvalid & axi.bready, axi.rvalid & axi.rready
    open_writes, open_reads = (
        h.count("open_writes", 2, writes, acknowledges),
        h.count("open_reads", 2, reads, answers),
    )

    h.rule("BVALID and BRESP hold until BREADY", h.holds_until_ready(axi.bvalid, axi.bready, axi.bresp))
    h.rule(
        "RVALID and its payload hold until RREADY",
        h.holds_until_ready(axi.rvalid, axi.rready, Cat(axi.rdata, axi.rresp)),
    )
    h.rule("an address and its data are taken together", writes == (axi.wvalid & axi.wready))
    h.rule("one access is open at a time", open_writes + open_reads <= 1)
    h.rule(
        "each write gets one response, from 2 cycles on", axi.bvalid == (open_writes.any() & ~h.past(writes))
    )
    h.rule("each read gets one response, from the next cycle on", axi.rvalid == open_reads.any())
    h.rule("every response is OKAY", (axi.bresp == 0) & (axi.rresp == 0))

    merged = Cat(
        Mux(on, axi.wdata.word_select(i, 8), registers.current.word_select(i, 8))
        for i, on in enumerate(axi.wstrb)
    )
    word = registers.address == Cat(0, 0, Mux(writes, axi.awaddr, axi.araddr)[2:])
    h.rule("an access selects the word at its address", implies(writes | reads, word))
    h.rule("a read returns that word", implies(h.past(reads), axi.rdata == h.past(registers.current)))
    h.rule("each write reaches the registers once", registers.write == h.past(writes))
    h.rule(
        "a write changes just the bytes that it strobes",
        implies(
            registers.write,
            (registers.new == h.past(merged)) & (registers.address == h.past(registers.address)),
        ),
    )

    wants_write, vacant = axi.awvalid & axi.wvalid, ~Cat(open_writes, open_reads, writes, reads).any()
    read_passed, write_passed = (
        h.flag("read_passed", axi.arvalid & writes, reads),
        h.flag("write_passed", wants_write & reads, writes),
    )
    h.rule(
        "a vacant port takes an access in the next cycle",
        implies(h.past(vacant & (wants_write | axi.arvalid)), writes | reads),
    )
    h.rule("a waiting read is passed by at most one write", ~(read_passed & writes))
    h.rule("a waiting write is passed by at most one read", ~(write_passed & reads))

    wrote_last, writing = probe.signal("wrote_last"), probe.in_state("merge", "write", "acknowledge")
    reading = probe.in_state("read", "answer")
    h.lemma("the state is a known one", probe.in_state("idle") | Mux(wrote_last, writing, reading))
    h.lemma(
        "a chosen access is still offered",
        implies(axi.awready, wants_write) & implies(axi.arready, axi.arvalid),
    )
    h.lemma(
        "a passed access is next",
        implies(read_passed, wrote_last & axi.arvalid | reads)
        & implies(write_passed, ~wrote_last & wants_write | writes),
    )
    h.lemma("addresses are of words", registers.address[:2] == 0)

    h.cover("a passed read is taken", read_passed & reads)
    h.cover("a passed write is taken", write_passed & writes)
    h.cover("a stalled response is taken", answers & h.past(axi.rvalid) & axi.rdata.any())
    h.induction, h.reach = 3, 10
