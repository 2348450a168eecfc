"""What a regression finds, as objects, as JSON and as a summary."""

import shlex
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import indent
from typing import Any, Literal

Verdict = Literal["passed", "skipped", "mismatch", "fault", "slower", "error"]


@dataclass(frozen=True)
class Finding:
    """One test's result. `cycles` are the RTL's, over all its steps, and `baseline` what they are held to."""

    arch: str
    simulator: str
    workload: str
    result: Verdict
    reason: str | None = None
    cycles: int | None = None
    baseline: int | None = None
    host_ops: tuple[str, ...] = ()
    tensors_compared: int = 0
    instructions_compared: int = 0
    reproducer: Path | None = None
    seconds: float = 0.0
    worker: str = ""
    reused: bool = False

    @property
    def name(self) -> str:
        return f"{self.arch}/{self.simulator}/{self.workload}"

    @property
    def ok(self) -> bool:
        return self.result in ("passed", "skipped")

    @property
    def replay(self) -> str | None:
        return shlex.join(["sh", str(self.reproducer / "replay.sh")]) if self.reproducer else None

    @property
    def details(self) -> str:
        return "\n".join(filter(None, [self.reason, self.replay and f"replay: {self.replay}"]))

    def to_json(self) -> dict[str, Any]:
        reproducer = str(self.reproducer) if self.reproducer else None
        return {"name": self.name, **asdict(self), "reproducer": reproducer, "replay": self.replay}


@dataclass(frozen=True)
class RegressionReport:
    tests: tuple[Finding, ...]
    folder: Path

    @property
    def ok(self) -> bool:
        return all(test.ok for test in self.tests)

    @property
    def counts(self) -> dict[str, int]:
        found = Counter[str](test.result if test.ok else "failed" for test in self.tests)
        return {kind: found[kind] for kind in ("passed", "failed", "skipped")}

    @property
    def ungated(self) -> dict[str, int]:
        """For each machine, how many tests passed with no baseline to hold them to."""
        return Counter(test.arch for test in self.tests if test.result == "passed" and test.baseline is None)

    def to_json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "ok": self.ok,
            **self.counts,
            "ungated": dict(self.ungated),
            "folder": str(self.folder),
            "tests": [test.to_json() for test in self.tests],
        }

    def summary(self) -> str:
        """A line for each test, then why any failed or was skipped, then the totals."""
        width = max(len(test.name) for test in self.tests)
        lines = [f"{'test':{width}}  result    {'RTL cycles':>11}  baseline  host work"]
        lines += [_row(test, width) for test in self.tests]
        by_details: dict[str, list[str]] = {}
        for test in (test for test in self.tests if test.details):
            by_details.setdefault(test.details, []).append(test.name)
        for details, names in by_details.items():
            lines += ["", *names, indent(details, "  ")]
        lines.append("")
        for arch, count in self.ungated.items():
            lines.append(
                f"{arch} has no baseline for {count} test(s), so their cycles are not gated; see --record."
            )
        reused = sum(test.reused for test in self.tests)
        totals = ", ".join(f"{count} {kind}" for kind, count in self.counts.items())
        lines.append(totals + f"; {reused} from the journal" * bool(reused))
        return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n".join(lines))


def _row(test: Finding, width: int) -> str:
    cycles = change = "-"
    if test.cycles is not None:
        cycles = f"{test.cycles:,}"
        change = (
            "none"
            if test.baseline is None
            else f"{(test.cycles - test.baseline) / max(test.baseline, 1):+.1%}"
        )
    result = test.result if test.ok else test.result.upper()
    return f"{test.name:{width}}  {result:8}  {cycles:>11}  {change:>8}  {', '.join(test.host_ops)}".rstrip()
