"""The result of a coverage run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.verification.coverage.points import KINDS, Kind, Point

TARGETS: Mapping[Kind, float] = {"bin": 1.0, "line": 0.95, "toggle": 0.90}


@dataclass(frozen=True)
class Tally:
    """`waived` points are among the `total`, and none of them is `hit`."""

    hit: int
    waived: int
    total: int

    @property
    def raw(self) -> float:
        return self.hit / self.total if self.total else 1.0

    @property
    def share(self) -> float:
        """Of the points that are not waived."""
        return self.hit / (self.total - self.waived) if self.total > self.waived else 1.0

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "share": self.share, "share_without_waivers": self.raw}


@dataclass(frozen=True)
class WaiverUse:
    """A waiver is `stale` if it has nothing to waive, or names a point that a test reached."""

    kind: Kind
    reason: str
    waived: int
    stale: str = ""


@dataclass(frozen=True)
class CoverageReport:
    """`groups` has the tallies of each kind, by group of bins or by module. `holes` are not waived."""

    arch: str
    seed: int
    tests: int
    cycles: int
    groups: Mapping[Kind, Mapping[str, Tally]]
    holes: Sequence[Point]
    waivers: Sequence[WaiverUse]
    mismatches: Mapping[str, str]

    def total(self, kind: Kind) -> Tally:
        tallies = self.groups[kind].values()
        return Tally(*(sum(getattr(t, name) for t in tallies) for name in ("hit", "waived", "total")))

    def meets(self, kind: Kind) -> bool:
        return self.total(kind).share >= TARGETS[kind]

    def to_json(self) -> dict[str, Any]:
        kinds = {
            f"{kind}s": self.total(kind).to_json()
            | {"target": TARGETS[kind], "met": self.meets(kind)}
            | {"groups": {name: tally.to_json() for name, tally in groups.items()}}
            for kind, groups in self.groups.items()
        }
        return {
            **{
                "version": 1,
                "arch": self.arch,
                "seed": self.seed,
                "tests": self.tests,
                "cycles": self.cycles,
            },
            **kinds,
            "open_bins": [f"{hole.group}: {hole.name}" for hole in self.holes if hole.kind == "bin"],
            "waivers": [vars(waiver) for waiver in self.waivers],
            "mismatches": dict(self.mismatches),
        }


def tally(points: Sequence[Point], waived: set[Point]) -> dict[Kind, dict[str, Tally]]:
    totals = Counter((point.kind, point.group) for point in points)
    hits = Counter((point.kind, point.group) for point in points if point.hit)
    excused = Counter((point.kind, point.group) for point in points if point in waived)
    groups: dict[Kind, dict[str, Tally]] = {}
    for key, total in totals.items():
        groups.setdefault(key[0], {})[key[1]] = Tally(hits[key], excused[key], total)
    return {kind: groups[kind] for kind in KINDS if kind in groups}
