"""The queue in front of each unit."""

from bisect import bisect_right
from collections import deque
from itertools import count

from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.clock import Clock, Log, Process, Waiting
from tilewright.golden.timing.events import Events
from tilewright.isa.pipeline import MAX_STARTED

#: Cycles from a dispatch until the instruction can be at the head.
QUEUE_LATENCY = 2


class Queue:
    """Starts instructions in order.

    Its unit reads `commands`, adds to `ready` the cycle from which it can take the next, and calls `retire`.
    """

    def __init__(self, clock: Clock, events: Events, depth: int) -> None:
        self.commands: Log[tuple[Issued, int]] = Log(clock)
        self.ready: Log[int] = Log(clock, 0)
        self.dispatched: Log[tuple[Issued, int]] = Log(clock)
        self.retired: Log[int] = Log(clock)
        self.started: Log[int] = Log(clock)
        self.has_tokens: list[int] = []
        self._events, self._depth = events, depth
        self._under_way: deque[Issued] = deque()
        self._at_head: list[int] = []
        clock.spawn(self._start())

    def dispatch(self, issued: Issued, cycle: int) -> Waiting[int]:
        """Returns the cycle in which there was room."""
        if (leaving := len(self.dispatched.entries) - self._depth) >= 0:
            cycle = max(cycle, (yield from self.started.entry(leaving)) + 1)
        self.dispatched.add((issued, cycle))
        return cycle

    def retire(self, cycle: int) -> None:
        self.retired.add(cycle)
        self._events.give(self._under_way.popleft(), cycle)

    def _start(self) -> Process:
        cycle = 0
        for index in count():
            issued, dispatched = yield from self.dispatched.entry(index)
            self._at_head.append(max(dispatched + QUEUE_LATENCY, cycle + 1))
            self.has_tokens.append((yield from self._events.take(issued)))
            cycle = max(self._at_head[-1], self.has_tokens[-1])
            syncs = issued.spec.action == "sync"
            if (awaited := index - (1 if syncs else MAX_STARTED)) >= 0:
                cycle = max(cycle, (yield from self.retired.entry(awaited)) + 1)
            if not syncs:
                cycle = max(cycle, (yield from self.ready.entry(len(self.commands.entries))))
            self.started.add(cycle)
            self._under_way.append(issued)
            if syncs:
                self.retire(cycle)
            else:
                self.commands.add((issued, cycle))

    @property
    def stuck(self) -> Issued | None:
        """The first instruction that has not started."""
        waiting = self.dispatched.entries[len(self.started.entries) :]
        return waiting[0][0] if waiting else None

    @property
    def settled(self) -> int:
        """The cycle from which nothing changes here."""
        return max([*self._at_head[-1:], *(cycle + 1 for cycle in self.retired.entries[-1:])], default=0)

    def busy_spans(self, since: int = 0) -> list[tuple[int, int]]:
        """For each instruction that starts after `since`, its first cycle and the one after its last."""
        first = bisect_right(self.started.entries, since)
        return [
            (a + 1, b + 1)
            for a, b in zip(self.started.entries[first:], self.retired.entries[first:], strict=False)
        ]

    def event_stall(self, cycles: int, since: int = 0) -> int:
        first = bisect_right(self.started.entries, since)
        idle = [0, *(cycle + 1 for cycle in self.retired.entries[first:])]
        waits = zip(self._at_head[first:], idle, [*self.has_tokens[first:], cycles + 1], strict=False)
        return sum(max(tokens - max(at_head, idle_from), 0) for at_head, idle_from, tokens in waits)

    def peak(self) -> int:
        levels = (
            arrived - bisect_right(self.started.entries, cycle)
            for arrived, (_, cycle) in enumerate(self.dispatched.entries, 1)
        )
        return max(levels, default=0)
