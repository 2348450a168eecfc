"""Runs a program on the golden model and the RTL, and holds them against each other and the oracle."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job, Outcome
from tilewright.isa.machine import Machine
from tilewright.isa.program import Program
from tilewright.report import Mismatch, Verification
from tilewright.runtime.accounting import account
from tilewright.runtime.backends import RunOptions
from tilewright.runtime.budget import golden_with_cycle_limit
from tilewright.runtime.steps import KernelRun, execute
from tilewright.sim.errors import RuleViolation, SimulationError
from tilewright.sim.runner import record_waveform, run_rtl
from tilewright.verification.layers import ORACLE, compare_layers
from tilewright.verification.traces import compare_ends, compare_runs, rtl_mismatch

if TYPE_CHECKING:
    from tilewright.board.session import Session

log = logging.getLogger(__name__)

CYCLES_BEFORE_MISMATCH, CYCLES_AFTER_MISMATCH = 1000, 100


@dataclass
class Check:
    """One program with its inputs, on one simulator or, given a `session`, on a board."""

    machine: Machine
    program: Program
    inputs: Sequence[Array]
    simulator: str = "verilator"
    options: RunOptions = RunOptions()  # noqa: RUF009 (it is frozen)
    session: "Session | None" = None

    def __post_init__(self) -> None:
        self._cycle_limits: list[int] = []
        log.info("Running the golden model")
        self._golden = execute(self.machine, self.program, self.inputs, self._run_golden)

    def compare(self, reference: Mapping[int, Array] | None, oracle: str = ORACLE) -> Verification:
        """`reference` has the oracle's tensors, if there is an oracle."""
        tensors, against_oracle = 0, None
        use_oracle = reference is not None and not self._golden.faulted
        if reference is not None and use_oracle:
            tensors, against_oracle = compare_layers(self.machine, self.program, self._golden, reference)
            against_oracle = against_oracle and replace(against_oracle, reference=oracle)
        runs, against_golden = self._run_board(self.session) if self.session else self._run_rtl()
        if against_oracle and against_oracle.kernel is not None and against_oracle.kernel < len(runs):
            against_oracle = replace(against_oracle, cycle=_retirement(runs, against_oracle))
        mismatch = _earlier(against_oracle, against_golden)
        on = "board" if self.session else self.simulator
        report = account(self.machine, self.program, runs, {} if mismatch else self._golden.outputs, on)
        report = replace(report, board=self.session.report() if self.session else None)
        if reference is not None and not use_oracle and not mismatch:
            mismatch = Mismatch(oracle, "golden model", f"the compiled model ends in a {report.fault}")
        instructions = sum(len(queue) for run in runs for queue in run.outcome.trace.values())
        return Verification(report, None if reference is None else oracle, tensors, instructions, mismatch)

    def record(self, mismatch: Mismatch, waveform: Path) -> Path | None:
        """Simulates again to keep the cycles around the mismatch, if it has a place in time."""
        if mismatch.kernel is None or mismatch.cycle is None or self.session:
            return None
        log.info("Recording a waveform around cycle %d", mismatch.cycle)
        try:
            record_waveform(
                self.machine,
                self._golden.runs[mismatch.kernel].job,
                waveform,
                mismatch.cycle - CYCLES_BEFORE_MISMATCH,
                mismatch.cycle + CYCLES_AFTER_MISMATCH,
                simulator=self.simulator,
                rtl=self.options.rtl,
                cycle_limit=self._cycle_limits[mismatch.kernel],
            )
        except (SimulationError, InputError) as error:
            # The mismatch is the news, and must not be lost to this.
            log.warning("No waveform was kept: %s", error)
            return None
        return waveform if waveform.exists() else None

    def _run_golden(self, job: Job) -> Outcome:
        outcome, limit = golden_with_cycle_limit(self.machine, job)
        self._cycle_limits.append(limit if self.options.cycle_limit is None else self.options.cycle_limit)
        return outcome

    def _run_board(self, session: "Session") -> tuple[list[KernelRun], Mismatch | None]:
        runs: list[KernelRun] = []
        log.info("Running on the board")
        for number, (golden, limit) in enumerate(zip(self._golden.runs, self._cycle_limits, strict=True)):
            outcome = session.run(golden.job, cycle_limit=limit, whole_memory=True)
            runs.append(replace(golden, outcome=outcome))
            if mismatch := compare_ends(self.program, golden, outcome):
                return runs, replace(mismatch, kernel=number)
        return runs, None

    def _run_rtl(self) -> tuple[list[KernelRun], Mismatch | None]:
        """Each kernel gets the golden model's job, which is also its own for as long as the two agree."""
        runs: list[KernelRun] = []
        log.info("Running the RTL under %s", self.simulator)
        for number, (golden, limit) in enumerate(zip(self._golden.runs, self._cycle_limits, strict=True)):
            try:
                outcome = run_rtl(
                    self.machine,
                    golden.job,
                    simulator=self.simulator,
                    rtl=self.options.rtl,
                    cycle_limit=limit,
                )
            except RuleViolation as violation:
                return runs, replace(rtl_mismatch(str(violation), cycle=violation.cycle), kernel=number)
            runs.append(replace(golden, outcome=outcome))
            if mismatch := compare_runs(self.machine, self.program, golden, outcome):
                return runs, replace(mismatch, kernel=number)
        return runs, None


def _retirement(runs: Sequence[KernelRun], mismatch: Mismatch) -> int | None:
    queues = runs[mismatch.kernel or 0].outcome.trace.values()
    return next((retired.cycle for queue in queues for retired in queue if retired.pc == mismatch.pc), None)


def _earlier(against_oracle: Mismatch | None, against_golden: Mismatch | None) -> Mismatch | None:
    if against_oracle and against_golden:
        return min(against_oracle, against_golden, key=lambda mismatch: mismatch.layer or 0)
    return against_oracle or against_golden
