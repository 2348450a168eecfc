"""The AXI4 manager, under any core and any `enable`, which a soft reset or a fault drops."""

from typing import Any

from amaranth import Cat, Mux, Value

from tilewright.hw import bus
from tilewright.hw.axi import MAX_OPEN_WRITES, MAX_OUTSTANDING, AxiManager
from tilewright.isa.machine import Machine
from tilewright.verification.formal.harness import Harness, implies, moves
from tilewright.verification.formal.order import Followed, fifo_item, follow_skid, skid_slots
from tilewright.verification.formal.probe import Probe

_COUNT_BITS = (MAX_OUTSTANDING + 1).bit_length()
_INCR = 1


def axi_reads(h: Harness, machine: Machine) -> None:
    port = AxiManager(machine.arch)
    probe, axi, fetch, load = h.mount("port", port), port.axi, port.core.fetch.request, port.core.load.request
    sent, answered = axi.arvalid & axi.arready, axi.rvalid & axi.rready & axi.rlast
    h.rule("one request is taken at a time", ~(moves(fetch) & moves(load)))
    burst = Mux(moves(load), Cat(load.payload, 1), Cat(fetch.payload, 0))
    request = Followed(h, "ar", burst, enters=moves(fetch) | moves(load), leaves=sent, capacity=2)
    _address_rules(h, machine, port, "ar", request)
    h.rule(
        "ARID tells loads from fetches",
        implies(request.due, axi.arid == Mux(request.item[-1], bus.LOAD_ID, bus.FETCH_ID)),
    )
    follow_skid(h, request, probe.part("ar"))

    unanswered = h.count("unanswered", _COUNT_BITS, sent, answered)
    h.assume("the memory sends read data only while a read is open", implies(axi.rvalid, unanswered != 0))
    h.rule(
        "`idle` means that no read is offered or open", implies(port.idle, ~axi.arvalid & ~unanswered.any())
    )
    h.rule("read data is absorbed while `enable` is low", implies(h.past(~port.enable), axi.rready))
    layout = probe.part("r").component.o.payload.shape()
    arrived = sum(full & layout(item).last for full, item in skid_slots(h, probe.part("r")))
    reads = probe.signal("reads")
    h.lemma("`reads` is exact", (reads == request.count + unanswered + arrived) & (reads <= MAX_OUTSTANDING))

    h.cover(
        "a stalled load is taken after `enable` fell", request.due & sent & axi.arid.any() & _off(h, port)
    )
    h.cover("the port falls idle after `enable` fell", port.idle & h.past(h.past(answered)) & _off(h, port))
    h.reach = 8


def axi_writes(h: Harness, machine: Machine) -> None:
    port = AxiManager(machine.arch)
    probe, axi, store = h.mount("port", port), port.axi, port.core.store
    opens, sent, word = moves(store.request), axi.awvalid & axi.awready, axi.wvalid & axi.wready
    request = Followed(h, "aw", store.request.payload.as_value(), enters=opens, leaves=sent, capacity=2)
    _address_rules(h, machine, port, "aw", request)
    follow_skid(h, request, probe.part("aw"))

    # AWLEN is the request's length, and here so is the count of words, whichever channel is ahead.
    ends = word & axi.wlast
    burst = Followed(h, "w", store.request.p.length, enters=opens, leaves=ends, capacity=MAX_OPEN_WRITES + 2)
    words = h.count("words", len(burst.item), word, clear=ends)
    h.rule(
        "WVALID and its payload hold until WREADY",
        h.holds_until_ready(axi.wvalid, axi.wready, Cat(axi.wdata, axi.wstrb, axi.wlast)),
    )
    h.rule("every word belongs to a burst", implies(axi.wvalid, burst.count != 0))
    h.rule(
        "WLAST marks word AWLEN + 1 of each burst, and no other",
        implies(burst.due & axi.wvalid, axi.wlast == (words == burst.item)),
    )
    disabled = h.past(~port.enable)
    h.rule(
        "while `enable` is low, open bursts go on without the core",
        implies(disabled & h.past(burst.count > ends), axi.wvalid),
    )
    fresh = h.past(~axi.wvalid | axi.wready & probe.part("w").component.i.ready)
    h.rule(
        "a word made while `enable` is low has no strobes",
        implies(disabled & fresh & axi.wvalid, ~axi.wstrb.any()),
    )
    _word_lemmas(h, probe, burst, words)

    addressed = h.count("addressed", _COUNT_BITS, sent, axi.bvalid & axi.bready)
    filled = h.count("filled", _COUNT_BITS, ends, axi.bvalid & axi.bready)
    h.assume(
        "the memory answers a write only after its address and last word",
        implies(axi.bvalid, addressed.any() & filled.any()),
    )
    h.rule(
        "`idle` means that no write is offered or open",
        implies(port.idle, ~Cat(axi.awvalid, axi.wvalid, addressed, filled).any()),
    )
    writes = probe.signal("writes")
    h.lemma("`writes` counts addresses", writes == request.count + addressed + store.response)
    h.lemma("`writes` counts last words", writes == burst.count + filled + store.response)
    h.lemma("`writes` is in range", writes <= MAX_OUTSTANDING)

    began = h.flag("began", word & axi.wstrb.any(), ends)
    h.cover(
        "a burst of 3 words ends empty after `enable` fell",
        burst.due & ends & (words == 2) & began & ~axi.wstrb.any() & _off(h, port),
    )
    h.cover("a burst's words overtake its address", filled > addressed)
    h.cover("the port falls idle after a response", port.idle & h.past(store.response))
    h.reach = 9


def _off(h: Harness, port: AxiManager) -> Value:
    return ~port.enable & h.past(~port.enable)


def _address_rules(h: Harness, machine: Machine, port: Any, channel: str, request: Followed) -> None:
    names = ("valid", "ready", "id", "addr", "len", "size", "burst")
    valid, ready, *payload = (getattr(port.axi, channel + name) for name in names)
    _, address, length, size, kind = payload
    asked, name = bus.BURST(request.item[: bus.BURST.size]), channel.upper()
    h.rule(
        f"{name}VALID and its payload hold until {name}READY", h.holds_until_ready(valid, ready, Cat(payload))
    )
    h.rule(
        f"{name}VALID is set just when a request waits, whatever {name}READY", valid == request.count.any()
    )
    h.rule(
        f"{name}ADDR and {name}LEN are the requests', in order",
        implies(request.due, (address == asked.address) & (length == asked.length)),
    )
    h.rule(
        "bursts increment by whole bus words",
        implies(valid, (kind == _INCR) & ((1 << size) == machine.arch.bus_bytes)),
    )
    h.rule(
        "no request is taken while `enable` is low",
        implies(h.past(~port.enable), request.count <= h.past(request.count)),
    )


def _word_lemmas(h: Harness, probe: Probe, burst: Followed, words: Value) -> None:
    """Walks back from the pins, through the skid buffer, to the lengths of the open bursts."""
    layout, lengths = probe.part("w").component.o.payload.shape(), probe.part("lengths")
    ended: Value = Value.cast(0)

    def is_at_followed() -> Value:
        return burst.inside & (burst.ahead == ended)

    for full, item in skid_slots(h, probe.part("w")):
        last = layout(item).last
        h.lemma("a buffered word has a burst", implies(full, burst.count > ended))
        h.lemma(
            "a buffered word is marked rightly",
            implies(full & is_at_followed(), (words <= burst.item) & (last == (words == burst.item))),
        )
        words = h.wire("words_behind", Mux(full, Mux(last, 0, words + 1), words), len(words))
        ended = h.wire("ended", ended + (full & last))
    level, stored = lengths.component.level, fifo_item(h, lengths, burst.ahead - ended)
    h.lemma("`beat` counts the words", (probe.signal("beat") == words) & implies(level == 0, words == 0))
    h.lemma("the followed burst has not run over", implies(is_at_followed(), words <= burst.item))
    h.lemma("each open burst has a length", burst.count == level + ended)
    h.lemma(
        "the followed length is intact", implies(burst.inside & (burst.ahead >= ended), stored == burst.item)
    )
