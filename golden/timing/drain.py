"""The drain, and the queue of sums in front of it."""

import math
from itertools import count

from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.banks import Banks
from tilewright.golden.timing.clock import Clock, Log, Process, Waiting
from tilewright.golden.timing.queue import Queue
from tilewright.golden.timing.rates import drain_beats
from tilewright.golden.timing.reader import Reader
from tilewright.golden.timing.walks import Stay, stays
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pipeline import DRAIN_JOBS, array_latency, drain_latency

#: Cycles from taking a job to its first beat, or to the first request for its parameters.
_JOB_STARTUP = 2


class DrainTiming:
    """Runs the second half of each matrix instruction, a group at a time, and retires it."""

    def __init__(self, clock: Clock, machine: Machine, banks: Banks, queue: Queue) -> None:
        self.parameters = Reader(clock, banks, "parameters")
        #: For each instruction, when the drain took it.
        self.accepted: Log[int] = Log(clock)
        #: For each group, when its first and its last pixel entered the array.
        self.first_sums: Log[int] = Log(clock)
        self._last_sums: Log[int] = Log(clock)
        self._clock, self._arch, self._banks, self._queue = clock, machine.arch, banks, queue
        self._machine, self._array_latency = machine, array_latency(machine.arch)
        self._groups = self._batches = self._queued = 0
        # The pixels that will have gone when the beats at the bank are over, and the beats of one pixel.
        self._drained, self._pixel_beats = 0, 1
        clock.spawn(self._run())

    def finish_group(self, cycle: int, pixels: int) -> None:
        self._queued += pixels
        self._last_sums.add(cycle)

    def room_for(self, cycle: int, pixels: int) -> Waiting[int]:
        """The first cycle from `cycle` on in which the queue has room for so many of the next group."""
        # The queue's output register holds one more.
        must_have_gone = self._queued + pixels - self._arch.accumulator_rows - 1
        while must_have_gone > 0:
            yield cycle
            beats_left = self._banks.ports["drain"].steps_left(self._clock.now)
            lacking = (must_have_gone - self._drained) * self._pixel_beats + beats_left
            if round(lacking) <= 0:
                break
            # The drain does a beat a cycle at best, so there is no need to look again any sooner.
            in_this_job = min(lacking, max(beats_left, must_have_gone - self._drained))
            cycle = self._clock.now + math.ceil(in_this_job)
        return cycle

    def _run(self) -> Process:
        retired = accepted = 0
        for index in count():
            issued, start = yield from self._queue.commands.entry(index)
            # The chain of registers that brings the jobs delivers one in every second cycle.
            accepted = max(start + DRAIN_JOBS, accepted + 2, retired)
            self.accepted.add(accepted)
            if issued.instruction.fields["finish"]:
                retired = yield from self._drain(issued, accepted + _JOB_STARTUP)
                retired += drain_latency(self._machine, issued.spec)
            else:
                retired = max(accepted + 1, (yield from self._sums(self._last_sums)))
                yield retired
                self._groups, self._drained = self._groups + 1, self._drained + 1
            self._queue.retire(retired)

    def _drain(self, issued: Issued, cycle: int) -> Waiting[int]:
        """Returns the cycle after the last beat."""
        f, result = issued.instruction.fields, issued.places["d"]
        beats, pair = drain_beats(self._arch, f)[1], f.get("pair", 0)
        pixels_dims = (f["out_w"] >> pair, f["d_x"] << pair), result.dims[1]
        batches = [lines for group in range(f["groups"]) if (lines := self._parameter_lines(issued, group))]
        for lines in batches:
            self.parameters.request(cycle, lines)
        for group in range(f["groups"]):
            if group < len(batches):
                self.parameters.wanted.add(cycle)
                cycle = yield from self.parameters.all_taken(self._batches)
                self._batches += 1
            yield max(cycle, (yield from self._sums(self.first_sums)))
            self._pixel_beats = beats
            *before, (bank, pixels) = stays(self._arch, result.base + group * result.size, pixels_dims)
            for stay in (*before, (bank, pixels - 1)):
                yield from self._write(*stay)
            yield (yield from self._sums(self._last_sums))
            yield from self._write(bank, 1)
            self._groups, cycle = self._groups + 1, self._clock.now
        return cycle

    def _sums(self, entered: Log[int]) -> Waiting[int]:
        return (yield from entered.entry(self._groups)) + self._array_latency

    def _write(self, bank: int, pixels: int) -> Process:
        if pixels:
            self._drained += pixels
            uses = ((self._banks.write_side(bank), 1),)
            yield from self._banks.serve("drain", pixels * self._pixel_beats, uses)

    def _parameter_lines(self, issued: Issued, group: int) -> list[Stay]:
        """The table comes once, before the first group's own parameters."""
        line = self._arch.line_bytes
        lines: list[Stay] = []
        for name in ("table", "bias", "multipliers", "shifts"):
            if (place := issued.places.get(name)) and (place.dims or not group):
                dims = [(ceil_div(place.size, line), line)]
                lines += stays(self._arch, place.base + group * place.size, dims)
        return lines
