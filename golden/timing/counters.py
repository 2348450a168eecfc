"""The specification's counters, from what the cores' parts have recorded."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from tilewright.golden.timing.bus import Bus
from tilewright.golden.timing.core import CoreTiming
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine

#: A first cycle, and the cycle after the last.
Span = tuple[int, int]

#: The RTL reports a slot in the cycle after its issue.
_MAC_BUSY_DELAY = 1


def read_counters(
    machine: Machine, cores: Sequence[CoreTiming], bus: Bus, added: Mapping[str, int]
) -> dict[str, int]:
    """`added` is for the iterations that were not replayed."""
    cycles = max(core.last_cycle() for core in cores)
    each = [counts_of(core, cycles) for core in cores]
    counts = {name: sum(own[name] for own in each) + added.get(name, 0) for name in each[0]}
    cycles += added.get("cycles", 0)
    counts |= {
        "cycles": cycles,
        "queue_peak": max(queue.peak() for core in cores for queue in core.queues.values()),
        "mac_idle": cycles * machine.arch.cores - counts["mac_busy"],
        "bus_contention": bus.reads.contention() + bus.writes.contention() if len(cores) > 1 else 0,
    }
    if unknown := [name for name in machine.counters if name not in counts]:
        raise InputError(
            f"the cycle model has no source for the counter {', '.join(unknown)}; "
            f"it can count {', '.join(counts)}"
        )
    # A run that ends at once leaves work half counted.
    return {name: max(round(counts[name]), 0) for name in machine.counters}


def counts_of(core: CoreTiming, cycles: int, since: int = 0) -> dict[str, float]:
    """Those that come from logs leave out what began by the cycle `since`."""
    sequencer, matrix, ports = core.sequencer, core.matrix, core.banks.ports
    spans = {unit: _union(queue.busy_spans(since)) for unit, queue in core.queues.items()}
    busy = {unit: sum(end - first for first, end in each) for unit, each in spans.items()}
    passes = matrix.spans[bisect_left(matrix.spans, (since,)) :]
    mac_busy = sum(slots for _, _, slots in passes)
    counts = {
        "instructions": sequencer.instructions,
        "fetch_stall": sequencer.fetch_stall,
        "queue_stall": sequencer.queue_stall,
        "mac_busy": mac_busy,
        "depthwise_busy": matrix.depthwise_slots,
        "matrix_weight_stall": matrix.weight_stall,
        "matrix_drain_stall": matrix.drain_stall,
        "matrix_bank_stall": ports["inputs"].stalled_cycles,
        "vector_bank_stall": ports["vector"].stalled_cycles + ports["folds"].stalled_cycles,
        "load_bus_stall": busy["load"] - core.load.beats,
        "load_bytes": core.load.bytes,
        "store_bus_stall": busy["store"] - core.store.beats,
        "store_bytes": core.store.bytes,
        "sram_reads": sequencer.lines_read + core.store.beats + matrix.lines_read + core.vector.lines_read,
        "bank_conflicts": core.banks.conflict_cycles,
        "dma_mac_overlap": _slots_within(passes, _union([*spans["load"], *spans["store"]])),
    }
    for unit, queue in core.queues.items():
        counts |= {f"{unit}_busy": busy[unit], f"{unit}_event_stall": queue.event_stall(cycles, since)}
    return counts


def _union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for first, end in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((first, end))
    return merged


def _slots_within(passes: Iterable[tuple[int, int, int]], spans: Sequence[Span]) -> float:
    """A pass's slots count as spread evenly over its cycles. Both lists are in order."""
    total, index = 0.0, 0
    for first, end, slots in passes:
        first, end = first + _MAC_BUSY_DELAY, end + _MAC_BUSY_DELAY
        while index < len(spans) and spans[index][0] < end:
            shared = min(end, spans[index][1]) - max(first, spans[index][0])
            total += max(shared, 0) * slots / (end - first)
            if spans[index][1] > end:
                break
            index += 1
    return total
