"""A scratchpad reader, which runs a few lines ahead of whatever takes them."""

from collections.abc import Sequence
from itertools import count
from operator import itemgetter

from tilewright.golden.timing.banks import Banks
from tilewright.golden.timing.clock import Clock, Log, Process, Waiting
from tilewright.golden.timing.structure import READER_DEPTH
from tilewright.golden.timing.walks import Stay
from tilewright.isa.pipeline import READER_LATENCY

#: Cycles from a request to its turn at the bank, and from there until the line can be taken.
REQUEST_TO_GRANT = 1
GRANT_TO_LINE = READER_LATENCY - REQUEST_TO_GRANT


class Reader:
    """Reads batches of lines, such as the weights of a pass. Every log has an entry for each batch.

    The taker says in `wanted` from which cycle it takes a batch's lines, one a cycle.
    """

    def __init__(self, clock: Clock, banks: Banks, port: str, *, times_first_line: bool = False) -> None:
        self.wanted: Log[int] = Log(clock)
        self.first_line: Log[int] = Log(clock)
        self.last_line: Log[int] = Log(clock)
        self.lines_read = 0
        self._clock, self._banks, self._port = clock, banks, port
        self._times_first_line = times_first_line
        self._batches: Log[tuple[int, Sequence[Stay]]] = Log(clock)
        self._sizes: list[int] = []
        clock.spawn(self._read())

    def request(self, cycle: int, stays: Sequence[Stay]) -> None:
        self._sizes.append(sum(map(itemgetter(1), stays)))
        self._batches.add((cycle, stays))

    def all_requested(self, batch: int) -> Waiting[int]:
        """The cycle of the batch's last request."""
        return (yield from self.last_line.entry(batch)) - READER_LATENCY

    def all_taken(self, batch: int) -> Waiting[int]:
        """The cycle after the batch's last line is taken. `wanted` must have its entry."""
        last = yield from self.last_line.entry(batch)
        return max(self.wanted.entries[batch] + self._sizes[batch], last + 1)

    def _read(self) -> Process:
        clock, serve, sizes = self._clock, self._banks.serve, self._sizes
        wanted, first_line = self.wanted.entries, self.first_line.entries
        # A line takes the place of the one READER_DEPTH before it: number `line` of batch `leaving`.
        leaving, line = 0, -READER_DEPTH
        for batch in count():
            requested, stays = yield from self._batches.entry(batch)
            yield requested + REQUEST_TO_GRANT
            for bank, lines in stays:
                while lines:
                    if line < 0:
                        chunk = min(lines, -line)
                    else:
                        if line == sizes[leaving]:
                            leaving, line = leaving + 1, 0
                        while len(wanted) <= leaving:
                            yield self.wanted
                        taken = max(wanted[leaving], first_line[leaving]) + line
                        if (has_place := taken + 1 + REQUEST_TO_GRANT) > clock.now:
                            yield has_place
                        chunk = min(lines, sizes[leaving] - line)
                    begins = len(first_line) == batch
                    if begins and self._times_first_line:
                        chunk = 1
                    yield from serve(self._port, chunk, ((bank, 1),))
                    if begins:
                        self.first_line.add(clock.now - chunk + GRANT_TO_LINE)
                    lines, line = lines - chunk, line + chunk
            self.lines_read += self._sizes[batch]
            self.last_line.add(clock.now - 1 + GRANT_TO_LINE)
