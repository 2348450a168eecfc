"""What `check` finds, as objects and as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tilewright.report import Report

#: `ran` is for a file without PTO, which has no reference. `error` is a failure of a tool.
Result = Literal["match", "ran", "unmapped", "mismatch", "fault", "error"]


@dataclass(frozen=True)
class GenerationCheck:
    """`report` is None if nothing ran, and `reason` if all went well."""

    result: Result
    report: Report | None = None
    reason: str | None = None
    tensors_compared: int = 0

    @property
    def ok(self) -> bool:
        return self.result in ("match", "ran")

    @property
    def cycles(self) -> int | None:
        return self.report.cycles if self.report else None

    @property
    def utilization(self) -> float | None:
        return self.report.utilization if self.report else None

    @property
    def host_ops(self) -> list[str]:
        return self.report.host_ops if self.report else []

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "result": self.result,
            "cycles": self.cycles,
            "on": self.report.on if self.report else None,
            "utilization": self.utilization,
            "host_ops": self.host_ops,
            "tensors_compared": self.tensors_compared,
            "reason": self.reason,
        }


@dataclass(frozen=True)
class CheckReport:
    """`simulator` is None where the golden and cycle models stood in; `reference` for a file without PTO."""

    generations: Mapping[str, GenerationCheck]
    simulator: str | None
    reference: str | None

    @property
    def ok(self) -> bool:
        """Some generation maps the program, and each that does runs it rightly."""
        mapped = [found for found in self.generations.values() if found.result != "unmapped"]
        return bool(mapped) and all(found.ok for found in mapped)

    @property
    def same_bits(self) -> bool | None:
        """Whether the generations that are `ok` gave the same outputs; None for fewer than two."""
        outputs = [
            tuple(array.tobytes() for array in found.report.outputs.values())
            for found in self.generations.values()
            if found.ok and found.report
        ]
        return len(set(outputs)) == 1 if len(outputs) > 1 else None

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "reference": self.reference,
            "values_from": self.simulator or "golden model",
            "cycles_from": self.simulator or "cycle model",
            "same_bits": self.same_bits,
            "generations": {name: found.to_json() for name, found in self.generations.items()},
        }
