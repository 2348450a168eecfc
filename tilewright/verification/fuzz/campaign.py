"""Runs random cases, and looks into those that fail."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine
from tilewright.sim.own_rtl import Rtl, as_one_file
from tilewright.sim.progress import Progress
from tilewright.verification.compare.reproducer import size_flags
from tilewright.verification.fuzz.bench import Bench, outcome_of
from tilewright.verification.fuzz.case import Case
from tilewright.verification.fuzz.failures import Origin, investigate
from tilewright.verification.fuzz.kinds import KINDS, MAX_SIZE, MOST_FAILURES, check_kind, make_case
from tilewright.verification.fuzz.programs import case as programs
from tilewright.verification.fuzz.report import FuzzReport, FuzzRun
from tilewright.verification.fuzz.shrinking import Failing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Campaign:
    """The arguments of `run_fuzz`."""

    benches: Sequence[Bench]
    kinds: Sequence[str]
    seed: int
    count: int
    size: int | None
    only: Sequence[str]
    max_failures: int
    keep: Path | None
    waveform: bool

    def __post_init__(self) -> None:
        for kind in self.kinds:
            check_kind(kind)
        if self.count < 1 or self.max_failures < 1 or self.seed < 0:
            raise InputError("--count and --max-failures start at 1, and --seed at 0")
        if self.size is not None and not 1 <= self.size <= MAX_SIZE:
            raise InputError(f"--size must be from 1 to {MAX_SIZE}, not {self.size}")
        if self.only and set(self.kinds) - {"program"}:
            raise InputError("--only names instructions, so it goes only with --kind program")
        for bench in self.benches:
            programs.check_names(bench.machine, self.only)
        if (
            self.keep
            and not next(p for p in (self.keep, *self.keep.absolute().parents) if p.exists()).is_dir()
        ):
            raise InputError(f"cannot write to {self.keep}: it is not a folder")

    def run(self, report: FuzzReport) -> None:
        """Fills the report as it goes, so that an interruption loses nothing."""
        with _without_each_cases_steps():
            for bench in self.benches:
                for kind in dict.fromkeys(self.kinds or (["program"] if self.only else KINDS)):
                    if not self._run_kind(bench, kind, report):
                        return
        report.complete = True

    def _run_kind(self, bench: Bench, kind: str, report: FuzzReport) -> bool:
        """False if the limit on failures cut it short."""
        if len(report.failures) >= self.max_failures:
            return False
        report.runs.append(run := FuzzRun(bench.machine.arch.name, kind))
        flags = [f"--only={name}" for name in self.only] + ([f"--size={self.size}"] if self.size else [])
        with bench.simulation() as simulation:
            progress = Progress(
                f"{run.arch}, {kind}", lambda: f"{run.cases} of {self.count}, {run.failed} failed"
            )
            for seed in range(self.seed, self.seed + self.count):
                if len(report.failures) >= self.max_failures:
                    return False
                case = self._case(bench.machine, kind, seed)
                mismatch = outcome_of(case, simulation)
                run.cases += 1
                if mismatch:
                    run.failed += 1
                    log.info("The %s of seed %d fails on %s; shrinking it", kind, seed, run.arch)
                    origin = Origin(bench, kind, seed, self.seed, tuple(flags))
                    report.failures.append(origin.unshrunk(mismatch))
                    report.failures[-1] = investigate(
                        origin, Failing(case, mismatch), self.keep, self.waveform
                    )
                progress.tick()
        return True

    def _case(self, machine: Machine, kind: str, seed: int) -> Case:
        if self.only:
            return programs.make_case(machine, seed, self.size, self.only)
        return make_case(kind, machine, seed, size=self.size)


@contextmanager
def _without_each_cases_steps() -> Iterator[None]:
    steps = logging.getLogger("tilewright.verification")
    level = steps.level
    steps.setLevel(logging.WARNING)
    try:
        yield
    finally:
        steps.setLevel(level)


def run_fuzz(
    machines: Machine | Sequence[Machine] | None = None,
    *,
    kinds: str | Sequence[str] = (),
    seed: int = 0,
    count: int = 100,
    size: int | None = None,
    only: str | Sequence[str] = (),
    simulator: str = "verilator",
    rtl: Rtl = None,
    max_failures: int = MOST_FAILURES,
    keep: str | os.PathLike[str] | None = None,
    waveform: bool = True,
) -> FuzzReport:
    """Runs `count` cases of each kind on each machine, with the seeds from `seed` on.

    Without `kinds` it runs all; with `only`, just programs whose work is those instructions. Each failure
    is shrunk, and kept in a folder under `keep` or else in the cache.
    """
    chosen, verilog = [machines] if isinstance(machines, Machine) else machines, as_one_file(rtl)
    benches = [
        Bench(machine, simulator, verilog, size_flags(machine)) for machine in chosen or [load_machine()]
    ]
    kinds, only = ([names] if isinstance(names, str) else names for names in (kinds, only))
    folder, report = Path(keep) if keep else None, FuzzReport(seed, simulator)
    Campaign(benches, kinds, seed, count, size, only, max_failures, folder, waveform).run(report)
    return report
