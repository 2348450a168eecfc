"""A sound job, laid out between guards, and the means to damage its code."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tilewright.golden.machine.run import run_golden
from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.model import run_cycle_model
from tilewright.isa.binary import encoding
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.execution import Job, Segment
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.sim.plan import EARLIEST_RESET, Conditions

_BLOCK = 64
_GUARD_BYTES = 128


def guarded(job: Job, code: bytes, seed: int) -> Job:
    """The job with other code, and with noise before and after each segment that overlaps no other.

    The code comes last, and the others keep their place in a 4 KiB page, as bursts depend on that.
    """
    rng, groups = np.random.default_rng(seed), list[range]()
    for segment in sorted(job.segments[1:], key=lambda segment: segment.base):
        start, stop = segment.base, segment.base + segment.length
        if groups and start < groups[-1].stop:
            start, stop = groups[-1].start, max(stop, groups.pop().stop)
        groups.append(range(start, stop))
    shifts = {group: 4096 * (number + 1) for number, group in enumerate(groups)}

    def moved(segment: Segment) -> Segment:
        shift = max(shift for group, shift in shifts.items() if group.start <= segment.base)
        return replace(segment, base=segment.base + shift)

    top = max((group.stop + shift for group, shift in shifts.items()), default=0) + _GUARD_BYTES
    top += -top % _BLOCK
    memory = rng.integers(0, 256, top + len(code) + -len(code) % _BLOCK + _GUARD_BYTES, np.uint8)
    for group, shift in shifts.items():
        memory[group.start + shift : group.stop + shift] = job.memory[group.start : group.stop]
    memory[top : top + len(code)] = np.frombuffer(code, np.uint8)
    return Job(memory, (Segment(top, len(code)), *map(moved, job.segments[1:])))


@dataclass(frozen=True)
class Scene:
    """What is to run. With `cut`, the cycle limit of the conditions is a part of the fault."""

    job: Job
    conditions: Conditions
    cut: bool = False


class Target:
    def __init__(self, machine: Machine, sound: Job, conditions: Conditions, seed: int) -> None:
        self.machine, self.conditions, self._sound, self._seed = machine, conditions, sound, seed
        self.job, self.rng = guarded(sound, sound.code, seed), np.random.default_rng(seed)
        self.words = len(sound.code) // WORD_BYTES

    @cached_property
    def _executed(self) -> list[Issued]:
        executed: list[Issued] = []
        run_golden(self.machine, self.job, trace=False, on_issue=executed.append)
        return executed

    def victim(self, suits: Callable[[Issued], object] = lambda issued: True) -> Issued:
        """An instruction that runs, and `suits` if any does. It stays the same as others are shrunk away."""

        def rank(issued: Issued) -> tuple[bool, bytes]:
            fields = [
                n for name, n in issued.instruction.fields.items() if not issued.spec.fields[name].label
            ]
            text = f"{self._seed} {issued.core} {issued.spec.name} {fields}"
            return not suits(issued), hashlib.sha256(text.encode()).digest()

        return min(self._executed, key=rank)

    def written(self, issued: Issued) -> Instruction:
        """As it stands in the code, without its patches applied."""
        return encoding.decode(self.machine, self.job.code, issued.pc)

    def cycle(self) -> int:
        """One of the sound run, roughly."""
        cycles = run_cycle_model(self.machine, self.job, latency=self.conditions.latency).counters["cycles"]
        return EARLIEST_RESET + int(self.rng.random() * cycles / (1 - self.conditions.stall / 2))

    def under(self, **conditions: object) -> Scene:
        return Scene(self.job, replace(self.conditions, **conditions), cut="cycle_limit" in conditions)  # type: ignore[arg-type]

    def with_code(self, code: bytes) -> Scene:
        return Scene(guarded(self._sound, code, self._seed), self.conditions)

    def overwritten(self, pc: int, words: bytes, *, appended: bytes = b"") -> Scene:
        code, start = self.job.code + appended, pc * WORD_BYTES
        return self.with_code(code[:start] + words + code[start + len(words) :])

    def changed(self, issued: Issued, instruction: Instruction) -> Scene:
        return self.overwritten(issued.pc, encoding.encode(self.machine, instruction))

    def diverted(self, instructions: Callable[[int], Iterable[Instruction]]) -> Scene:
        """An instruction becomes a branch to these, which are given their own address, and then to `halt`."""
        machine, branch = self.machine, self.named("branch")
        start = self.words + machine.instructions[branch].words
        more = encoding.encode_all(machine, [*instructions(start), Instruction(machine.halt.name)])
        jump = encoding.encode(machine, Instruction(branch, {"target": start}))
        return self.overwritten(self.victim().pc, jump, appended=bytes(len(jump)) + more)

    def named(self, action: str, unit: str = "sequencer") -> str:
        specs = self.machine.instructions.values()
        return next(spec.name for spec in specs if (spec.action, spec.unit) == (action, unit))
