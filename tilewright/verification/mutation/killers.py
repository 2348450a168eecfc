"""The checks that a mutant has to pass, made once and then replayed for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tilewright.isa.execution import Job, Outcome
from tilewright.isa.machine import Machine
from tilewright.sim.build import Build
from tilewright.sim.errors import RuleViolation, SimulationError
from tilewright.sim.plan import Conditions
from tilewright.sim.progress import Progress
from tilewright.sim.session import RESET, Simulation
from tilewright.verification.coverage.campaign import Test
from tilewright.verification.mutation.registers import register_problem

_SLACK_CYCLES = 200


class Kill(NamedTuple):
    """`check` is the kind of check that failed, and `case` the name of the case."""

    check: str
    case: str
    problem: str


class _Run(NamedTuple):
    job: Job
    conditions: Conditions
    outcome: Outcome

    @property
    def impatient(self) -> Conditions:
        """Under these a mutant that hangs ends soon after the original would have."""
        if self.outcome.fault == RESET:
            return self.conditions
        limit = self.outcome.counters["cycles"] * 5 // 4 + _SLACK_CYCLES
        return replace(self.conditions, cycle_limit=min(limit, self.conditions.cycle_limit))


class _Recorder(Simulation):
    """Keeps its `runs`. While there are outcomes to give `again`, it gives those and simulates nothing."""

    def __init__(self, machine: Machine, build: Build, mutant: int) -> None:
        super().__init__(machine, build=build, plusargs=[f"+mutant={mutant}"])
        self.runs: list[_Run] = []
        self.again: list[Outcome] = []

    def run(self, job: Job, conditions: Conditions | None = None, **options: Any) -> Outcome:
        if self.again:
            return self.again.pop(0)
        self.runs.append(_Run(job, conditions or Conditions(), super().run(job, conditions, **options)))
        return self.runs[-1].outcome


class Killers:
    """Raises `SimulationError` unless `build` passes everything while no mutant is on."""

    def __init__(self, machine: Machine, build: Build, cases: dict[str, Test]) -> None:
        self._machine, self._build, self._cases = machine, build, cases
        self._original: dict[str, list[_Run]] = {}
        progress = Progress("without a mutant", lambda: f"{len(self._original)} of {len(cases)} cases")
        with _Recorder(machine, build, 0) as simulation:
            for name, case in cases.items():
                if mismatch := case.check(simulation):
                    raise SimulationError(f"without a mutant, the case {name} fails: {mismatch.problem}")
                self._original[name], simulation.runs = simulation.runs, []
                progress.tick()
        # A run that did not repeat exactly would kill every mutant.
        if kill := self.first_kill(0):
            raise SimulationError(f"without a mutant, {kill.case} fails on its second run: {kill.problem}")

    @property
    def cases(self) -> int:
        return len(self._cases)

    @property
    def cycles(self) -> int:
        return sum(run.outcome.counters["cycles"] for runs in self._original.values() for run in runs)

    def first_kill(self, mutant: int) -> Kill | None:
        name = ""
        try:
            with _Recorder(self._machine, self._build, mutant) as simulation:
                for name in self._cases:
                    if kill := self._replay(name, simulation):
                        return kill
        except RuleViolation as violation:
            return Kill("testbench rules", name, str(violation))
        except SimulationError as error:
            return Kill("testbench rules", name, str(error).splitlines()[0])
        problem = register_problem(self._machine, self._build, [f"+mutant={mutant}"])
        return Kill("registers", "the register script", problem) if problem else None

    def _replay(self, name: str, simulation: _Recorder) -> Kill | None:
        """The original's outcome has passed already, so only another one needs the golden model."""
        original = self._original[name]
        outcomes = [simulation.run(run.job, run.impatient) for run in original]
        simulation.runs.clear()
        pairs = [(run.outcome, outcome) for run, outcome in zip(original, outcomes, strict=True)]
        late = next(filter(None, (_timing_difference(*pair) for pair in pairs)), None)
        if not late and all(_same_results(*pair) for pair in pairs):
            return None
        simulation.again = outcomes
        mismatch, simulation.again = self._cases[name].check(simulation), []
        if mismatch:
            hung = any(new.fault == "timeout" != old.fault for old, new in pairs)
            return Kill("cycle limit" if hung else "golden model", name, mismatch.problem)
        return Kill("counters and cycles", name, late) if late else None


def _timing_difference(original: Outcome, mutated: Outcome) -> str | None:
    for name, count in original.counters.items():
        if mutated.counters[name] != count:
            return f"the counter {name} is {mutated.counters[name]}, not {count}"
    for queue, retired in original.trace.items():
        for old, new in zip(retired, mutated.trace[queue], strict=False):
            if old.cycle != new.cycle:
                return f"the {queue} queue retires pc {new.pc} in cycle {new.cycle}, not {old.cycle}"
    return None


def _same_results(first: Outcome, second: Outcome) -> bool:
    def results(outcome: Outcome) -> Sequence[object]:
        writes = [
            (queue, one.pc, np.asarray(one.addresses).tobytes(), one.data.tobytes())
            for queue, retired in outcome.trace.items()
            for one in retired
        ]
        return outcome.fault, outcome.fault_pc, outcome.fault_core, outcome.memory.tobytes(), writes

    return results(first) == results(second)
