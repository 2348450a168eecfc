"""What can be demanded of a damaged program, which may race or read bytes that nothing has written.

Either spoils only data, and data steers a program only through `fetch`. So doubt is followed byte by byte.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilewright.golden.machine.fault_outcomes import Ending, Step, explore
from tilewright.golden.machine.memory import window
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job
from tilewright.isa.footprint import Footprint
from tilewright.isa.machine import Machine
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS
from tilewright.runtime.budget import slowest_cycles

#: By `slowest_cycles`. A damaged count can ask for years of work.
BUDGET_CYCLES = 1_500_000


@dataclass(frozen=True)
class Prediction:
    """`steps` are in an order that could happen, and `doubts` marks the bytes of each that could be anything.

    `endings` is None if the steps are only the first: then the run may go on in any way.
    """

    steps: Sequence[Step]
    doubts: Sequence[Array]
    endings: Mapping[Ending, Mapping[str, int]] | None
    #: Bytes of external memory whose last writer timing decides.
    contested: Array
    cycles: int

    @property
    def certain(self) -> bool:
        return self.endings is not None and not any(doubt.any() for doubt in self.doubts)


def predict(machine: Machine, job: Job, failing: range = range(0)) -> Prediction:
    found = explore(machine, job, failing, partial(slowest_cycles, machine), BUDGET_CYCLES)
    memories, doubts = _Doubts(machine, job, found.steps), []
    for step in found.steps:
        doubt = memories.follow(step)
        if doubt is None:
            break
        doubts.append(doubt)
    steps = found.steps[: len(doubts)]
    whole = found.whole and len(steps) == len(found.steps)
    if not whole:  # What comes later may race with any of it.
        doubts = [np.ones_like(doubt) for doubt in doubts]
    cycles = sum(slowest_cycles(machine, step.issued) for step in steps)
    return Prediction(steps, doubts, found.endings if whole else None, memories.contested[None], cycles)


class _Doubts:
    """By core for a scratchpad, and by None for external memory."""

    def __init__(self, machine: Machine, job: Job, steps: Sequence[Step]) -> None:
        self._machine, sram, external = machine, machine.arch.sram_bytes, len(job.memory)
        self._unknown = defaultdict[int | None, Array](lambda: np.ones(sram, bool))
        self.contested = defaultdict[int | None, Array](lambda: np.zeros(sram, bool))
        self._unknown[None], self.contested[None] = np.zeros(external, bool), np.zeros(external, bool)
        self._unknown_sums = defaultdict[int, bool](bool)
        self._racers = [step for step in steps if step.races]
        for step in self._racers:
            if place := step.issued.places.get("d"):
                self._cells(self.contested, step, place)[...] = True

    def follow(self, step: Step) -> Array | None:
        """Which bytes of the step's result are in doubt. None if it is the program's course that is."""
        issued, result = step.issued, step.issued.places.get("d")
        if step.fails == "bus_error" and issued.spec.unit == "load":
            return np.zeros(0, bool)
        read = [self._in_doubt(step, p) for p in issued.places.values() if not p.writes]
        doubtful = step.races or step.lacks_sums or any(cells.any() for cells in read)
        if issued.spec.action in ("fetch", "unpack") and doubtful:
            return None
        if issued.spec.action in MATRIX_ACTIONS:
            continues = issued.instruction.fields["start"] != self._machine.enums["start"]["zero"]
            doubtful |= continues and self._unknown_sums[issued.core]
            self._unknown_sums[issued.core] = doubtful
        if result is None:
            return np.zeros(0, bool)
        doubt = np.full(result.shape, doubtful)
        if issued.spec.action in ("load", "store") and not step.races:
            doubt = read[0]
        if not step.fails:
            # Where a result overlaps itself, doubt wins.
            memory, addresses = self._unknown[self._key(step, result)], result.addresses()
            memory[addresses] = False
            memory[addresses[doubt.ravel()]] = True
        return doubt.ravel()

    def _in_doubt(self, step: Step, place: Footprint) -> Array:
        unknown = self._cells(self._unknown, step, place)
        if all(racer.after.get(step.queue, 0) > step.index for racer in self._racers):
            return unknown.copy()
        return np.logical_or(unknown, self._cells(self.contested, step, place))

    def _cells(self, memories: Mapping[int | None, Array], step: Step, place: Footprint) -> Array:
        return window(memories[self._key(step, place)], place)

    @staticmethod
    def _key(step: Step, place: Footprint) -> int | None:
        return None if place.space == "external" else step.issued.core
