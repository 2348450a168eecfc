"""The event loop. A process is a generator that yields what it waits for: a cycle, a `Log` or an `Alarm`.

A process works out cycles as soon as their causes are known, which may be ahead of the clock. It waits for
the clock only before it uses something that others share: the bus or a bank.
"""

from collections import deque
from collections.abc import Generator
from heapq import heappop, heappush
from itertools import count
from typing import Any, Generic, TypeAlias, TypeVar

from tilewright.isa.collector import collector_paused

T = TypeVar("T")

#: A part of a process, for `yield from`, that gives a `T`.
Waiting: TypeAlias = Generator["int | Log[Any] | Alarm | Clock", None, T]
Process: TypeAlias = Waiting[None]


class Clock:
    def __init__(self) -> None:
        self.now = 0
        self.runnable: deque[Process] = deque()
        #: A heap of [cycle, rank, process]. None in the last place cancels an entry.
        self.agenda: list[list[Any]] = []
        self.order = count()

    def spawn(self, process: Process) -> None:
        self.runnable.append(process)

    def hold(self, process: Process) -> None:
        """Yielding the clock lets those go first that have just been woken."""
        self.runnable.append(process)

    @collector_paused()
    def run(self) -> None:
        """Runs until every process has ended or waits for something that cannot come."""
        runnable, agenda, order = self.runnable, self.agenda, self.order
        while runnable or agenda:
            if runnable:
                process = runnable.popleft()
            else:
                cycle, _, process = heappop(agenda)
                if process is None:
                    continue
                self.now = cycle
            for awaited in process:
                if not isinstance(awaited, int):
                    awaited.hold(process)
                    break
                if awaited > self.now:
                    heappush(agenda, [awaited, next(order), process])
                    break


class Log(Generic[T]):
    """A list that one process adds to, and whose entries others wait for."""

    def __init__(self, clock: Clock, *entries: T) -> None:
        self.entries = list(entries)
        self._runnable = clock.runnable
        self._waiting: list[Process] = []
        self.hold = self._waiting.append

    def add(self, entry: T) -> None:
        self.entries.append(entry)
        if self._waiting:
            self._runnable.extend(self._waiting)
            self._waiting.clear()

    def entry(self, index: int) -> Waiting[T]:
        while len(self.entries) <= index:
            yield self
        return self.entries[index]


class Alarm:
    """Wakes one process at a cycle that others may still change, and if asked, `first` in that cycle."""

    def __init__(self, clock: Clock, *, first: bool = False) -> None:
        self._agenda, self._order, self._sign = clock.agenda, clock.order, -1 if first else 1
        self._cycle: int | None = None
        self._sleeper: Process | None = None
        self._entry: list[Any] = [None]

    def set(self, cycle: int | None) -> None:
        """None puts it off until it is set again."""
        self._cycle, self._entry[-1] = cycle, None
        if self._sleeper is not None:
            self.hold(self._sleeper)

    def clear(self) -> None:
        self._sleeper = None

    def hold(self, process: Process) -> None:
        self._sleeper = process
        if self._cycle is not None:
            self._entry = [self._cycle, self._sign * next(self._order), process]
            heappush(self._agenda, self._entry)
