"""The time that the sequencer takes over each instruction."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from tilewright.golden.machine.sequencer import Issued, MachineFault
from tilewright.golden.timing.banks import Banks
from tilewright.golden.timing.clock import Clock, Process
from tilewright.golden.timing.events import Events
from tilewright.golden.timing.fetcher import Prefetch
from tilewright.golden.timing.queue import Queue
from tilewright.golden.timing.repeats import Loop, Repeats
from tilewright.golden.timing.walks import bank_of
from tilewright.isa.machine import WORD_BITS, Machine
from tilewright.isa.pipeline import READ_LATENCY

#: Cycles from a jump, through the buffer's flush, until the target is asked for.
_JUMP_LATENCY = 2
#: Cycles to add a register to a field that lies within one word.
_PATCH_CYCLES = 2
#: The bounds checker's operands, product and sum.
_BOUNDS_LATENCY = 3


def check_cycles(issued: Issued) -> int:
    """Cycles from an instruction's assembly until it can issue."""
    if not issued.spec.accesses:
        return 1
    steps = sum(1 + sum(count != 1 for count, _ in place.dims[1:]) for place in issued.places.values())
    return 1 + steps + _BOUNDS_LATENCY


class SequencerTiming:
    """Replays a trace into the queues. `prefetch(position, start)` begins to fetch from a word.

    In the end it has either `stopped`, perhaps with a `fault`, or it waits at `pc` since `cycle`.
    """

    def __init__(
        self,
        clock: Clock,
        machine: Machine,
        banks: Banks,
        events: Events,
        queues: Mapping[str, Queue],
        prefetch: Callable[[int, int], Prefetch],
        trace: Iterator[Issued | MachineFault],
        *,
        start: tuple[int, int],
        spawn: Callable[[int, int, int], None],
    ) -> None:
        """`start` has the first word, and the cycle in which the core leaves its reset."""
        # One of several cores begins with a jump.
        jumps, (self.pc, released), self._spawn = machine.arch.cores > 1, start, spawn
        self.cycle = released + 1 if jumps else released - 1
        self.stopped = False
        self.fault: MachineFault | None = None
        self.instructions = self.fetch_stall = self.queue_stall = self.lines_read = 0
        #: Each of its own instructions that waited for tokens, after the cycle in which it had them.
        self.token_waits: list[tuple[int, Issued]] = []
        self._clock, self._arch, self._banks, self._events = clock, machine.arch, banks, events
        self._queues, self._prefetch = queues, prefetch
        self._words = prefetch(self.pc, released + jumps * _JUMP_LATENCY)
        self._loops: list[Loop] = []
        self.repeats: Repeats | None = None
        clock.spawn(self._run(trace))

    def _run(self, trace: Iterator[Issued | MachineFault]) -> Process:
        following: Issued | MachineFault | None = next(trace)
        while isinstance(following, Issued):
            if skipped := self._close_loops():
                # A fault among them ends the trace.
                following = deque(islice(trace, skipped), 1).pop()
                if not isinstance(following, Issued):
                    break
            issued, following = following, next(trace, None)
            self.pc = issued.pc
            yield from self._assemble(issued)
            self.cycle += check_cycles(issued)
            yield self.cycle
            if issued.spec.unit in self._queues:
                dispatched = yield from self._queues[issued.spec.unit].dispatch(issued, self.cycle)
                self.queue_stall += dispatched - self.cycle
                self.cycle = dispatched
            else:
                if (has_tokens := (yield from self._events.take(issued))) > self.cycle:
                    self.cycle = has_tokens
                    self.token_waits.append((has_tokens, issued))
                if isinstance(following, MachineFault) and following.name == "loop_depth":
                    break
                yield from self._execute(issued, following.pc if following else None)
            self.instructions += 1
            self.cycle += 1
        self.stopped, self.fault = True, following if isinstance(following, MachineFault) else None

    def _assemble(self, issued: Issued) -> Process:
        yield from self._take(issued.spec.words)
        for patch in issued.instruction.patches:
            yield from self._take(1)
            self.cycle += _PATCH_CYCLES + (patch.at % WORD_BITS + patch.bits > WORD_BITS)

    def _take(self, words: int) -> Process:
        end = yield from self._words.take(self.cycle, words)
        self.fetch_stall += end - self.cycle - words
        self.cycle = end

    def _execute(self, issued: Issued, next_pc: int | None) -> Process:
        action, f, position = issued.spec.action, issued.instruction.fields, self._words.position
        if action in ("fetch", "branch") or (action == "loop" and issued.instruction.patches):
            for loop in self._loops:
                loop.varies = True
        if action == "fetch":
            yield self.cycle + 1
            yield from self._banks.serve("sequencer", 1, ((bank_of(self._arch, f["sram"]), 1),))
            self.lines_read += 1
            self.cycle = self._clock.now - 1 + READ_LATENCY
        elif action == "spawn" and not issued.core:
            self._spawn(f["core"], f["target"], self.cycle + 1)
        elif action == "loop" and not f["count"]:
            self._jump(f["end"])
        elif action == "loop":
            self._loops.append(
                Loop(position, f["end"], f["count"] if f["end"] != position else 1, self.cycle)
            )
        elif action == "branch" and next_pc != self._after_loops(position):
            # The trace shows only where a branch led, so one to the next instruction counts as not taken.
            self._jump(f["target"])
        self._events.give(issued, self.cycle)

    def _after_loops(self, position: int) -> int:
        """Where the next instruction is, for a sequencer that has come to `position`."""
        for loop in reversed(self._loops):
            if position != loop.end:
                break
            if loop.remaining > 1:
                return loop.start
        return position

    def _close_loops(self) -> int:
        """Gives how many instructions of the trace to pass over."""
        skipped = 0
        while self._loops and self._words.position == self._loops[-1].end:
            self._loops[-1].remaining -= 1
            if self._loops[-1].remaining:
                self._jump(self._loops[-1].start)
                if self.repeats:
                    skipped = self.repeats.skipped(self._loops[-1], self.cycle, self.instructions)
            else:
                self._loops.pop()
            self.cycle += 1
        return skipped

    def _jump(self, target: int) -> None:
        self._words.abandon(self.cycle)
        self._words = self._prefetch(target, self.cycle + _JUMP_LATENCY)
