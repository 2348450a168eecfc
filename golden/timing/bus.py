"""External memory behind the bus port. It belongs to no core, so several can share one."""

#: The port has one register in each channel.
PORT_LATENCY = 1


class Bus:
    """Answers reads in the order of their requests, a bus word a cycle."""

    def __init__(self, latency: int) -> None:
        #: Cycles from a core's request to the first data, or to the write response, at the earliest.
        self.round_trip = latency + 2 * PORT_LATENCY
        self._next_request = self._next_beat = 0

    def read(self, now: int, beats: int) -> tuple[int, int]:
        """The cycle in which the request is taken, and that in which its first word reaches the core."""
        taken = max(now, self._next_request)
        first = max(taken + self.round_trip, self._next_beat)
        self._next_request, self._next_beat = taken + 1, first + beats
        return taken, first
