"""The bursts that fetch, load and store ask for. The manager's proofs carry them to the pins unchanged."""

from typing import Any

from amaranth import Cat, Mux, Signal, Value

from tilewright.hw import bus
from tilewright.hw.dma.load import LoadUnit
from tilewright.hw.dma.store import StoreUnit
from tilewright.hw.sequencer.fetcher import Fetcher
from tilewright.isa.machine import Architecture, Machine
from tilewright.isa.pipeline import BURST_BEATS, FETCH_BLOCK_BYTES
from tilewright.verification.formal.harness import Harness, implies, moves

_PAGE_BITS = 12


def fetch_bursts(h: Harness, machine: Machine) -> None:
    arch, fetcher = machine.arch, Fetcher(machine.arch)
    probe, request = h.mount("fetcher", fetcher), fetcher.bus.request
    base, length = h.constant("base", bus.ADDRESS_BITS), h.constant("length", bus.ADDRESS_BITS)
    h.assume(
        "the program's base and length do not change",
        (fetcher.program_base == base) & (fetcher.program_length == length),
    )
    h.assume(f"the program starts at a multiple of {FETCH_BLOCK_BYTES}", base % FETCH_BLOCK_BYTES == 0)
    size = _page_rules(h, arch, request, longest=FETCH_BLOCK_BYTES)
    words = (length + (arch.bus_bytes - 1)) >> bus.lane_bits(arch)
    first = (request.p.address - base)[bus.lane_bits(arch) : bus.ADDRESS_BITS]
    h.rule(
        "every word of a burst holds a part of the program",
        implies(request.valid, first + request.p.length < words),
    )
    h.lemma("`end` is the program's", (probe.signal("end") == 0) | (probe.signal("end") == words))
    h.cover(
        "a burst starts within a block, after a jump",
        moves(request) & (request.p.address % FETCH_BLOCK_BYTES != 0),
    )
    h.cover(
        "the program's end cuts a burst short", moves(request) & (first == 0) & (size < FETCH_BLOCK_BYTES)
    )
    h.reach = 7


def load_bursts(h: Harness, machine: Machine) -> None:
    _copy_bursts(h, machine.arch, LoadUnit(machine))


def store_bursts(h: Harness, machine: Machine) -> None:
    _copy_bursts(h, machine.arch, StoreUnit(machine))


def _copy_bursts(h: Harness, arch: Architecture, unit: LoadUnit | StoreUnit) -> None:
    splitter, request = h.mount("unit", unit).part("splitter"), unit.bus.request
    row, place, lane_bits = splitter.component.row, splitter.component.burst.p.placement, bus.lane_bits(arch)
    longest = BURST_BEATS * arch.bus_bytes

    def fits(size: Value) -> Value:
        return (size != 0) & (size <= arch.sram_bytes)

    h.assume(
        "a row has at least one byte and fits the scratchpad",
        implies(unit.command.valid, fits(unit.command.p.size)),
    )
    size = _page_rules(h, arch, request, longest=longest)

    # The part of the row for which no burst has asked yet.
    address, left = Signal.like(row.p.address, name="next_byte"), Signal.like(row.p.size, name="bytes_left")
    used = h.wire("used", size - place.first_lane - ~place.last_lane, len(size))
    with h.m.If(moves(row)):
        h.m.d.sync += [address.eq(row.p.address), left.eq(row.p.size)]
    with h.m.Elif(moves(request)):
        h.m.d.sync += [address.eq(address + used), left.eq(left - used)]
    start = Cat(place.first_lane, request.p.address[lane_bits:])
    h.rule("a burst starts at the next byte of its row", implies(request.valid, start == address))
    h.rule("a burst does not run past its row", implies(request.valid, used.any() & (used <= left)))
    h.rule("a row is finished before the next", implies(moves(row), left == Mux(moves(request), used, 0)))
    h.rule(
        "the bus and the scratchpad agree on a burst's length",
        implies(request.valid, place.length == request.p.length),
    )

    end = address[: (longest - 1).bit_length()] + left - 1
    h.lemma("a waiting row fits", implies(row.valid, fits(row.p.size)))
    h.lemma(
        "the splitter holds the rest of the row",
        Mux(
            splitter.component.burst.valid,
            fits(left) & (start == address) & (splitter.signal("end") == end),
            left == 0,
        ),
    )
    h.cover(
        "a row goes on across 4 KiB",
        moves(request) & h.past(moves(request) & (used < left)) & (address[:_PAGE_BITS] == 0),
    )
    h.cover("a burst has the greatest length", moves(request) & (size == longest))
    h.reach = 6


def _page_rules(h: Harness, arch: Architecture, request: Any, *, longest: int) -> Signal:
    """Returns the burst's bytes."""
    size = h.wire(
        "burst_bytes",
        (request.p.length + 1) << bus.lane_bits(arch),
        range(2 * BURST_BEATS * arch.bus_bytes),
    )
    end = request.p.address[:_PAGE_BITS] + size
    h.rule("no burst crosses a 4 KiB boundary", implies(request.valid, end <= 1 << _PAGE_BITS))
    h.rule(
        "a burst starts at a whole bus word", implies(request.valid, request.p.address % arch.bus_bytes == 0)
    )
    h.rule(
        f"a burst stays within an aligned block of {longest} bytes",
        implies(request.valid, request.p.address % longest + size <= longest),
    )
    h.cover("a burst ends at a 4 KiB boundary", moves(request) & (end == 1 << _PAGE_BITS))
    return size
