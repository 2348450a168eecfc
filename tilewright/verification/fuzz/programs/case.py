"""A random machine program as a case of the fuzzer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tilewright.isa.asm.disassembler import disassemble
from tilewright.isa.binary.program import Kernel, Program
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.runtime.budget import golden_with_cycle_limit
from tilewright.runtime.steps import KernelRun
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.verification.fuzz.case import calmer, check_run, inputs_file, random_conditions
from tilewright.verification.fuzz.programs.generator import random_sketch
from tilewright.verification.fuzz.programs.linking import Linked, link
from tilewright.verification.fuzz.programs.shrinking import smaller_sketches
from tilewright.verification.fuzz.programs.sketch import Sketch

DEFAULT_SIZE = 16


@dataclass(frozen=True)
class ProgramCase:
    machine: Machine
    sketch: Sketch
    conditions: Conditions

    @cached_property
    def _linked(self) -> Linked:
        return link(self.machine, self.sketch)

    @property
    def job(self) -> Job:
        return self._linked.job

    @property
    def kernel(self) -> Kernel:
        return self._linked.kernel

    @property
    def program(self) -> Program:
        return self._linked.program

    @property
    def flags(self) -> tuple[str, ...] | None:
        return None if self.sketch.skewed else ()

    def check(self, simulation: Simulation) -> Mismatch | None:
        golden = golden_with_cycle_limit(self.machine, self.job)
        if fault := golden.outcome.fault:
            problem = f"the program was to be legal, but ends in the fault {fault}"
            return Mismatch("generator", "golden model", problem)
        run = KernelRun(self.kernel, self.job, golden.outcome)
        return check_run(simulation, self.program, run, golden.cycle_limit, self.conditions)

    def smaller(self) -> Iterator["ProgramCase"]:
        yield from (replace(self, conditions=conditions) for conditions in calmer(self.conditions))
        yield from (replace(self, sketch=sketch) for sketch in smaller_sketches(self.machine, self.sketch))

    def files(self) -> dict[str, bytes]:
        """Assembly has the same bus addresses as a skewed job, but aligned segments."""
        _, program, inputs, _ = link(self.machine, replace(self.sketch, skewed=False))
        return {"case.s": disassemble(self.machine, program).encode(), **inputs_file(program, inputs)}


def check_names(machine: Machine, only: Sequence[str]) -> None:
    known = [spec.name for spec in machine.instructions.values() if spec.unit != "sequencer"]
    for name in only:
        if name not in known:
            raise InputError(
                f"{machine.arch.name} queues no such instruction as {quote(name)}; {suggest(name, known)}"
            )


def make_case(machine: Machine, seed: int, size: int | None = None, only: Sequence[str] = ()) -> ProgramCase:
    """With `only`, the units' work is of those instructions."""
    check_names(machine, only)
    sketch = random_sketch(machine, seed, size or DEFAULT_SIZE, only)
    return ProgramCase(machine, sketch, random_conditions(np.random.default_rng(seed)))
