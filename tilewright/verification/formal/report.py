"""What `prove` found."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

Result = Literal["proved", "failed", "vacuous", "unknown", "timeout", "error"]


@dataclass(frozen=True)
class ProofResult:
    """Only `proved` is a pass: the rules hold in every cycle, by induction, and every cover was reached.

    `covers` gives the cycle of each, or None. `broken` names the rules that `trace` breaks.
    """

    result: Result
    reason: str | None
    rules: list[str]
    assumptions: list[str]
    covers: dict[str, int | None]
    broken: list[str]
    induction_depth: int
    seconds: float
    folder: Path | None
    trace: Path | None

    @property
    def ok(self) -> bool:
        return self.result == "proved"


@dataclass(frozen=True)
class ProofReport:
    arch: str
    proofs: dict[str, ProofResult]

    @property
    def ok(self) -> bool:
        return all(proof.ok for proof in self.proofs.values())

    def to_json(self) -> dict[str, Any]:
        proofs = {
            name: {
                key: str(value) if isinstance(value, Path) else value for key, value in asdict(proof).items()
            }
            for name, proof in self.proofs.items()
        }
        return {"version": 1, "arch": self.arch, "ok": self.ok, "proofs": proofs}
