"""What a campaign of the fuzzer found, as objects and as JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilewright.report import Mismatch


@dataclass(frozen=True)
class FuzzFailure:
    """`mismatch` is that of `source`, the smallest case that was found. `replay` shows it again."""

    arch: str
    kind: str
    seed: int
    mismatch: Mismatch
    replay: str
    source: Path | None = None
    waveform: Path | None = None

    def to_json(self) -> dict[str, Any]:
        paths = {"source": self.source, "waveform": self.waveform}
        named = {key: path and str(path) for key, path in paths.items()}
        return {**vars(self), "mismatch": str(self.mismatch), **named}


@dataclass
class FuzzRun:
    """The cases of one kind on one machine."""

    arch: str
    kind: str
    cases: int = 0
    failed: int = 0


@dataclass
class FuzzReport:
    """It is not `complete` if the limit on failures, or Ctrl-C, ended the campaign early."""

    seed: int
    simulator: str
    runs: list[FuzzRun] = field(default_factory=list)
    failures: list[FuzzFailure] = field(default_factory=list)
    complete: bool = False

    @property
    def cases(self) -> int:
        return sum(run.cases for run in self.runs)

    @property
    def ok(self) -> bool:
        return self.complete and not self.failures

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "complete": self.complete,
            "seed": self.seed,
            "simulator": self.simulator,
            "cases": self.cases,
            "runs": [vars(run) for run in self.runs],
            "failures": [failure.to_json() for failure in self.failures],
        }
