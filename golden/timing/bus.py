"""External memory behind the bus port, which the cores share."""

import numpy as np

#: The port has one register in each channel.
PORT_LATENCY = 1


class Channel:
    """Moves a word a cycle, for the bursts in the order of their requests."""

    def __init__(self) -> None:
        self._next_beat = 0
        #: Each burst's core, and the cycles of its request, of its first word and after its last.
        self.bursts: list[tuple[int, int, int, int]] = []

    def move(self, core: int, asked: int, earliest: int, beats: int) -> int:
        """The cycle of the burst's first word."""
        first = max(earliest, self._next_beat)
        self._next_beat = first + beats
        self.bursts.append((core, asked, first, self._next_beat))
        return first

    def contention(self) -> int:
        """The other cores' words that moved while a core had a burst open, summed over the cores."""
        cores, asked, first, end = np.array(self.bursts, np.int64).reshape(-1, 4).T
        moved = np.cumsum(end - first)
        edges, totals = np.ravel([first, end], "F"), np.ravel([moved - (end - first), moved], "F")
        total = 0.0
        for core in np.unique(cores):
            own = cores == core
            opened = np.maximum(asked[own], np.append(0, end[own][:-1]))
            total += (np.interp(first[own], edges, totals) - np.interp(opened, edges, totals)).sum()
        return round(total)


class Bus:
    def __init__(self, latency: int) -> None:
        #: Cycles from a core's request to the first data, or to the write response, at the earliest.
        self.round_trip = latency + 2 * PORT_LATENCY
        self.reads, self.writes = Channel(), Channel()
        self._next_request = 0

    def read(self, core: int, now: int, beats: int) -> tuple[int, int]:
        """The cycle in which the request is taken, and that in which its first word reaches the core."""
        taken = max(now, self._next_request)
        self._next_request = taken + 1
        return taken, self.reads.move(core, taken, taken + self.round_trip, beats)


class BusPort:
    """One core's way to the bus."""

    def __init__(self, bus: Bus, core: int) -> None:
        self._bus, self._core, self.round_trip = bus, core, bus.round_trip

    def read(self, now: int, beats: int) -> tuple[int, int]:
        return self._bus.read(self._core, now, beats)

    def write(self, now: int, beats: int) -> int:
        """The cycle from which the channel is this core's for so many words."""
        return self._bus.writes.move(self._core, now, now, beats)
