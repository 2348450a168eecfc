"""The matrix unit, up to the sums that it queues for the drain."""

from collections.abc import Iterable
from itertools import count

from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.banks import Banks
from tilewright.golden.timing.clock import Clock, Log, Process, Waiting
from tilewright.golden.timing.drain import DrainTiming
from tilewright.golden.timing.passes import Pass, split
from tilewright.golden.timing.queue import Queue
from tilewright.golden.timing.reader import Reader
from tilewright.isa.machine import Machine
from tilewright.isa.pipeline import DRAIN_JOBS, MATRIX_STARTUP, READER_LATENCY

#: Cycles from a pass's leaving the splitter to the request for its first weights.
_WEIGHTS_REQUEST = MATRIX_STARTUP - READER_LATENCY - 1
#: Cycles from the address generator's taking a pass to its first request.
_INPUTS_REQUEST = 2


class MatrixTiming:
    """The splitter sends each pass to the weights' and the inputs' readers; the issuer waits for both."""

    def __init__(self, clock: Clock, machine: Machine, banks: Banks, queue: Queue) -> None:
        self.weight_stall = self.drain_stall = self.depthwise_slots = 0
        #: For each pass, its first cycle in the array, the cycle after its last, and its slots.
        self.spans: list[tuple[int, int, int]] = []
        self._machine, self._queue = machine, queue
        self._weights = Reader(clock, banks, "weights")
        self._inputs = Reader(clock, banks, "inputs", times_first_line=True)
        self._drain = DrainTiming(clock, machine, banks, queue)
        self._passes: Log[Pass] = Log(clock)
        self._known_passes: dict[tuple[int, ...], list[Pass]] = {}
        clock.spawn(self._split())
        clock.spawn(self._issue())

    @property
    def lines_read(self) -> int:
        return self._weights.lines_read + self._inputs.lines_read + self._drain.parameters.lines_read

    def _split(self) -> Process:
        number = pending_until = 0
        for index in count():
            issued, start = yield from self._queue.commands.entry(index)
            cycle = start + 1
            for each in self._passes_of(issued):
                if number:
                    # One pass can wait in front of the inputs' address generator.
                    weights_free = yield from self._weights.all_requested(number - 1)
                    cycle = max(cycle, pending_until + 1, weights_free)
                self._weights.request(cycle + _WEIGHTS_REQUEST, each.weights)
                self._inputs.request(cycle + 1 + _INPUTS_REQUEST, each.inputs)
                self._passes.add(each)
                pending_until = cycle + 1
                if each.ends_instruction:
                    self._queue.ready.add(max(cycle + 1, (yield from self._room_for_job(index + 1))))
                if number:
                    inputs_free = (yield from self._inputs.all_requested(number - 1)) - 1
                    pending_until = max(pending_until, inputs_free)
                number += 1

    def _passes_of(self, issued: Issued) -> Iterable[Pass]:
        """A tiled layer repeats a few instructions over and over."""
        key = issued.spec.opcode, *issued.instruction.fields.values()
        if key not in self._known_passes:
            self._known_passes[key] = list(split(self._machine, issued))
        return self._known_passes[key]

    def _room_for_job(self, index: int) -> Waiting[int]:
        """The drain's jobs wait in a chain of registers, along which a gap moves back one each cycle."""
        if index < DRAIN_JOBS:
            return 0
        return (yield from self._drain.accepted.entry(index - DRAIN_JOBS)) + DRAIN_JOBS

    def _issue(self) -> Process:
        rows, drain = self._machine.arch.rows, self._drain
        start = last = -rows
        self._weights.wanted.add(0)
        for number in count():
            each = yield from self._passes.entry(number)
            offered = max(last + 1, (yield from self._inputs.first_line.entry(number)))
            start = max(offered, start + rows, (yield from self._weights.all_taken(number)))
            self.weight_stall += start - offered
            if each.results and not each.first_result:
                start = yield from self._wait_for_drain(start, 1)
            # The shadow weights are free again as the pass starts.
            self._weights.wanted.add(start)
            self._inputs.wanted.add(start)
            if each.results:
                drain.first_sums.add(start + each.first_result)

            arrived = (yield from self._inputs.all_taken(number)) - 1
            last = max(arrived, last + rows) if each.continues else arrived
            self.weight_stall += last - arrived
            if each.results:
                last = yield from self._wait_for_drain(last, each.results)
                drain.finish_group(last, each.results)
            self.spans.append((start, last + 1, each.slots))
            self.depthwise_slots += each.slots * each.depthwise

    def _wait_for_drain(self, cycle: int, results: int) -> Waiting[int]:
        has_room = yield from self._drain.room_for(cycle, results)
        self.drain_stall += has_room - cycle
        return has_room
