"""Counts the steady iterations of a long run's loops without replaying them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

#: A run is replayed whole up to this cycle.
EXACT_CYCLES = 20_000_000
#: An iteration must be far longer than what the sequencer can run ahead of the units.
LEAST_PERIOD = 20_000
#: Two iterations are alike if their cycles differ by no more than this share.
_TOLERANCE = 1e-3


@dataclass
class Loop:
    """A hardware loop under way. It `varies` if anything in it steers by a register."""

    start: int
    end: int
    remaining: int
    entered: int
    varies: bool = False
    #: As its last iterations began: the cycle, the instructions so far, and all counters if they were read.
    marks: list[tuple[int, int, Mapping[str, float] | None]] = field(default_factory=list)


class Repeats:
    """`counts(since)` reads the core's counters, as far as their differences after that cycle need."""

    def __init__(self, counts: Callable[[int], Mapping[str, float]]) -> None:
        self._counts = counts
        #: What the skipped iterations add to each counter.
        self.added = Counter[str]()
        #: The replayed cycle of each skip, and the cycles that had been skipped by its end.
        self._skips: list[tuple[int, int]] = [(0, 0)]

    def true_cycle(self, replayed: int) -> int:
        return replayed + self._skips[bisect_left(self._skips, (replayed,)) - 1][1]

    def skipped(self, loop: Loop, cycle: int, instructions: int) -> int:
        """As an iteration begins: skips all but the last, if it may, and counts their instructions."""
        now, instructions = cycle + self.added["cycles"], instructions + self.added["instructions"]
        if now < EXACT_CYCLES or loop.varies or loop.remaining < 2:
            return 0
        counts = None
        if loop.marks and now - loop.marks[-1][0] >= LEAST_PERIOD:
            counts = {name: n + self.added[name] for name, n in self._counts(loop.entered).items()}
        loop.marks[:-2] = []
        loop.marks.append((now, instructions, counts))
        if len(loop.marks) < 3 or not counts or not (before := loop.marks[1][2]):
            return 0
        period, times = now - loop.marks[1][0], loop.remaining - 1
        if abs(loop.marks[1][0] - loop.marks[0][0] - period) > _TOLERANCE * period:
            return 0
        self.added.update({name: round((counts[name] - before[name]) * times) for name in counts})
        self.added["cycles"] += period * times
        self._skips.append((cycle, self.added["cycles"]))
        loop.remaining = 1
        return (instructions - loop.marks[1][1]) * times
