"""What a board's memory does to a run, which the cycle model takes to have a memory as fast as the bus."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.trace import InstructionTraces
from tilewright.isa.errors import InputError
from tilewright.isa.execution import queue_name
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.runtime.accounting import layer_cycles
from tilewright.runtime.steps import KernelRun

if TYPE_CHECKING:
    from tilewright.fpga.board.description import Board


@dataclass(frozen=True)
class BoardMemory:
    """Reads and writes share it. It moves `width` bytes a cycle, or a bus word if that is None."""

    size: int
    width: int | None

    @classmethod
    def of(cls, board: "Board") -> "BoardMemory":
        from tilewright.fpga.memory.chip import DATA_BYTES

        return cls(board.memory_bytes, DATA_BYTES if board.description.sdram else None)

    def cycles(self, machine: Machine, run: KernelRun) -> int:
        """Transfers queue for the memory, and a layer does not end before its own have been served."""
        if (needed := len(run.job.memory)) > self.size:
            raise InputError(f"the program needs {needed:,} bytes of memory; the board has {self.size:,}")
        word = machine.arch.bus_bytes
        waiting, served = deque(sorted(_transfers(machine, run))), Counter[int]()
        free = delay = end = 0
        for layer, own in layer_cycles(run).items():
            end += own
            while waiting and waiting[0].end <= end:
                transfer = waiting.popleft()
                start = max(free, transfer.end - transfer.words + delay)
                free = start + (transfer.words * word + transfer.code_bytes) // (self.width or word)
                served[max(transfer.layer, layer)] = free
            delay = max(delay, served[layer] - end)
        return end + delay


class _Transfer(NamedTuple):
    """A load or a store, its last cycle on the cycle model, and the code fetched since the one before."""

    end: int
    layer: int
    words: int
    code_bytes: int


def _transfers(machine: Machine, run: KernelRun) -> Iterator[_Transfer]:
    word, code_bytes = machine.arch.bus_bytes, 0
    retired = {queue: iter(entries) for queue, entries in run.outcome.trace.items()}
    for issued in _instructions(machine, run):
        code_bytes += issued.words * WORD_BYTES
        for place in (place for place in issued.places.values() if place.space == "external"):
            end = next(retired[queue_name(issued.core, issued.spec.unit)]).cycle
            words = math.prod(place.shape[:-1]) * math.ceil((place.base % word + place.size) / word)
            yield _Transfer(end or 0, run.layer_at(issued.pc) or 0, words, code_bytes)
            code_bytes = 0


def _instructions(machine: Machine, run: KernelRun) -> Iterator[Issued]:
    traces, started = InstructionTraces(machine, run.job), [(0, 0)]
    for core, start in started:
        for issued in traces.of(core, start):
            if isinstance(issued, Issued):
                fields = issued.instruction.fields
                if issued.spec.action == "spawn" and not core and fields["core"] not in dict(started):
                    started.append((fields["core"], fields["target"]))
                yield issued
