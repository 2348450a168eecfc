"""A scratchpad reader, which runs a few lines ahead of whatever takes them."""

from collections.abc import Sequence
from itertools import count

from tilewright.golden.timing.banks import Banks
from tilewright.golden.timing.clock import Clock, Log, Process, Waiting
from tilewright.golden.timing.walks import Stay
from tilewright.isa.pipeline import READER_DEPTH, READER_LATENCY

#: Cycles from a request to its turn at the bank, and from there until the line can be taken.
REQUEST_TO_GRANT = 1
GRANT_TO_LINE = READER_LATENCY - REQUEST_TO_GRANT
#: Cycles from a line's being taken until the one that gets its place can be at the bank.
_PLACE_TO_GRANT = 1 + REQUEST_TO_GRANT


class Reader:
    """Reads batches of lines, such as the weights of a pass. Every log has an entry for each batch.

    The consumer says in `wanted` from which cycle it takes a batch's lines, one a cycle. `first_line` and
    `last_line` say when those are there to take. The first is known in time only with `times_first_line`.
    This is the model's innermost loop, so it waits for a log without the call of `Log.entry`.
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
        size = 0
        for _, lines in stays:
            size += lines
        self._sizes.append(size)
        self._batches.add((cycle, stays))

    def all_requested(self, batch: int) -> Waiting[int]:
        """The cycle of the batch's last request."""
        last_line = self.last_line.entries
        while len(last_line) <= batch:
            yield self.last_line
        return last_line[batch] - READER_LATENCY

    def all_taken(self, batch: int) -> Waiting[int]:
        """The cycle after the batch's last line is taken. `wanted` must have its entry."""
        last_line = self.last_line.entries
        while len(last_line) <= batch:
            yield self.last_line
        return max(self.wanted.entries[batch] + self._sizes[batch], last_line[batch] + 1)

    def _read(self) -> Process:
        clock, serve, sizes = self._clock, self._banks.serve, self._sizes
        batches, wanted, first_line = self._batches.entries, self.wanted.entries, self.first_line.entries
        # A line takes the place of the one READER_DEPTH before it: number `line` of batch `leaving`.
        leaving, line = 0, -READER_DEPTH
        for batch in count():
            while len(batches) <= batch:
                yield self._batches
            requested, stays = batches[batch]
            if requested + REQUEST_TO_GRANT > clock.now:
                yield requested + REQUEST_TO_GRANT
            for bank, lines in stays:
                while lines:
                    while line >= sizes[leaving]:
                        leaving, line = leaving + 1, line - sizes[leaving]
                    if line >= 0:
                        while len(wanted) <= leaving:
                            yield self.wanted
                        has_place = max(wanted[leaving], first_line[leaving]) + line + _PLACE_TO_GRANT
                        if has_place > clock.now:
                            yield has_place
                    begins = len(first_line) == batch
                    chunk = sizes[leaving] - line if line >= 0 else -line
                    if begins and self._times_first_line:
                        chunk = 1
                    elif chunk >= lines:
                        chunk = lines
                    elif leaving + 1 == batch < len(wanted):
                        # The rest follows at once if the batch's own first lines leave in time.
                        if wanted[batch] + _PLACE_TO_GRANT <= clock.now + chunk:
                            chunk = lines
                    yield from serve(self._port, chunk, ((bank, 1),))
                    lines, line = lines - chunk, line + chunk
                    if begins:
                        self.first_line.add(clock.now - chunk + GRANT_TO_LINE)
                        if self._times_first_line:
                            yield clock  # The consumer may now know when it wants the batch.
            self.lines_read += sizes[batch]
            self.last_line.add(clock.now - 1 + GRANT_TO_LINE)
