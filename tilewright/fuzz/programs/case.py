"""A random machine program as a case of the fuzzer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tilewright.fuzz.case import calmer, check_run, inputs_file, random_conditions
from tilewright.isa.disassembler import disassemble
from tilewright.isa.execution import Job
from tilewright.isa.machine import Machine
from tilewright.isa.program import Kernel, Program
from tilewright.random_programs import random_job
from tilewright.report import Mismatch
from tilewright.runtime.budget import golden_with_cycle_limit
from tilewright.runtime.steps import KernelRun
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation


@dataclass(frozen=True)
class ProgramCase:
    machine: Machine
    job: Job
    conditions: Conditions

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.job.code)

    @property
    def program(self) -> Program:
        return Program(self.machine.arch.name, self.machine.identity, (), (), (self.kernel,))

    def check(self, simulation: Simulation) -> Mismatch | None:
        golden = golden_with_cycle_limit(self.machine, self.job)
        run = KernelRun(self.kernel, self.job, golden.outcome)
        return check_run(simulation, self.program, run, golden.cycle_limit, self.conditions)

    def smaller(self) -> Iterator["ProgramCase"]:
        return (replace(self, conditions=conditions) for conditions in calmer(self.conditions))

    def files(self) -> dict[str, bytes]:
        return {"case.s": disassemble(self.machine, self.program).encode(), **inputs_file(self.program, ())}


def make_case(machine: Machine, seed: int, size: int | None = None) -> ProgramCase:
    conditions = random_conditions(np.random.default_rng(seed))
    return ProgramCase(machine, random_job(machine, seed, size or 20), conditions)
