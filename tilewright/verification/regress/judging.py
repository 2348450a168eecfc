"""From what a worker measured to a verdict. The gates apply here, so a new baseline needs no new run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilewright.verification.regress.baseline import Baseline, slowdown
from tilewright.verification.regress.report import Finding, Verdict
from tilewright.verification.regress.suite import Entry
from tilewright.workers.task import Result


def finding_of(test: Entry, verdict: Verdict, reason: str | None) -> Finding:
    return Finding(test.machine.arch.name, test.simulator, test.workload.name, verdict, reason)


def judged(test: Entry, result: Result, baselines: Sequence[Baseline], *, enforce: bool) -> Finding:
    """The first of `baselines` that knows the test counts."""
    finding = replace(
        finding_of(test, "error", result.error),
        reproducer=result.kept,
        seconds=result.seconds,
        worker=result.worker,
        reused=result.reused,
    )
    if (found := result.value) is None:
        return finding
    finding = replace(
        finding,
        result="error" if found["result"] == "unmapped" else found["result"],
        reason=found["reason"],
        host_ops=tuple(found["host_ops"]),
        tensors_compared=found["tensors"],
        instructions_compared=found["instructions"],
    )
    known = (baseline.cycles(test.machine, finding.workload) for baseline in baselines)
    finding = replace(finding, baseline=next((cycles for cycles in known if cycles is not None), None))
    if finding.result != "passed":
        return finding
    finding = replace(finding, cycles=found["cycles"])
    gated = enforce and finding.baseline is not None
    problem = slowdown(finding.workload, found["cycles"], finding.baseline or 0) if gated else None
    return replace(finding, result="slower", reason=problem) if problem else finding


def excused(
    tests: Mapping[str, Entry], results: Sequence[Result], found: Mapping[str, Finding]
) -> dict[str, Finding]:
    """A user's file is skipped on a machine that cannot map it and never could, if another one can."""
    outcomes = {result.name: result.value["result"] for result in results if result.value}
    mapped = {found[name].workload for name, outcome in outcomes.items() if outcome != "unmapped"}
    unmapped = [name for name, outcome in outcomes.items() if outcome == "unmapped"]
    return {
        name: replace(found[name], result="skipped")
        for name in unmapped
        if tests[name].workload.own and found[name].workload in mapped and found[name].baseline is None
    }
