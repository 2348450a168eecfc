"""Runs tests, and keeps the bins of those in which the RTL matched the golden model."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from tilewright.isa.execution import Job, Outcome
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.sim.plan import Conditions
from tilewright.sim.progress import Progress
from tilewright.sim.session import Simulation
from tilewright.verification.coverage.bins import Bin, model_of
from tilewright.verification.coverage.directed import Director
from tilewright.verification.coverage.sampling import sample
from tilewright.verification.coverage.scenarios import scenarios
from tilewright.verification.fuzz.kinds import make_case


class Test(Protocol):
    def check(self, simulation: Simulation) -> Mismatch | None: ...


class Recording(Simulation):
    """Keeps each job in `runs` with its outcome."""

    def __init__(self, machine: Machine, **options: Any) -> None:
        super().__init__(machine, **options)
        self.runs: list[tuple[Job, Outcome]] = []

    def __enter__(self) -> "Recording":
        super().__enter__()
        return self

    def run(self, job: Job, conditions: Conditions | None = None, **options: Any) -> Outcome:
        outcome = super().run(job, conditions, **options)
        self.runs.append((job, outcome))
        return outcome


class Campaign:
    """`hit` has the bins so far, and `mismatches` what went wrong in each test that failed."""

    def __init__(self, machine: Machine, seed: int = 0) -> None:
        self.model, self.seed = model_of(machine), seed
        self._director = Director(self.model, seed)
        self.hit: set[Bin] = set()
        self.mismatches: dict[str, str] = {}
        self.tests = self.cycles = 0
        self._progress = Progress("coverage", lambda: f"{self.tests} tests, {len(self.holes)} bins to go")

    @property
    def holes(self) -> set[Bin]:
        return set(self.model.bins) - self.hit

    def run(self, simulation: Recording, tests: Iterable[tuple[str, Test]]) -> None:
        for name, test in tests:
            simulation.runs.clear()
            if mismatch := test.check(simulation):
                self.mismatches[name] = str(mismatch)
            for job, outcome in () if mismatch else simulation.runs:
                self.hit |= sample(self.model, job, outcome)
                self.cycles += outcome.counters["cycles"]
            self.tests += 1
            self._progress.tick()

    def random_tests(self, count: int) -> Iterator[tuple[str, Test]]:
        """The fuzzer's programs."""
        for seed in range(self.seed, self.seed + count):
            yield f"random program of seed {seed}", make_case("program", self.model.machine, seed)

    def directed_tests(self, *, long: bool) -> Iterator[tuple[str, Test]]:
        """The scenarios, and then tests for the bins that are still open."""
        yield from ((test.name, test) for test in scenarios(self.model, self.seed) if test.long == long)
        yield from ((test.name, test) for test in self._director.closing(self.holes, long=long))

    def wide_tests(self, each: int) -> Iterator[tuple[str, Test]]:
        return ((test.name, test) for test in self._director.sweep(each))
