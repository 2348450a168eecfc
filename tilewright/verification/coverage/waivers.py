"""Waivers: points that no test can reach, each with the reason."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import translate
from pathlib import Path

from pydantic import Field

from tilewright.isa.spec.schema import Entry, check_version, validate
from tilewright.isa.spec.yamlfile import read_yaml
from tilewright.verification.coverage.points import Kind, Point
from tilewright.verification.coverage.report import WaiverUse

SHIPPED_WAIVERS = Path(__file__).with_name("waivers.yaml")


class _WaiverEntry(Entry):
    kind: Kind
    within: str = "*"
    names: list[str] = Field(min_length=1)
    reason: str


class _WaiverFile(Entry):
    version: float
    waivers: list[_WaiverEntry]


@dataclass(frozen=True)
class Waiver:
    """`within` is a pattern for the module or the group of bins, and `names` are patterns for its points."""

    kind: Kind
    within: str
    names: tuple[str, ...]
    reason: str
    place: str


def read_waivers(path: str | Path) -> list[Waiver]:
    data, root = read_yaml(path)
    check_version(data, root)
    waivers = []
    for number, entry in enumerate(validate(_WaiverFile, data, root).waivers):
        place = root / "waivers" / number
        if not entry.reason.strip():
            raise (place / "reason").error("the reason is empty", "say why no test can reach these points")
        where = f"{Path(path).name}:{place.line}"
        waivers.append(Waiver(entry.kind, entry.within, tuple(entry.names), entry.reason.strip(), where))
    return waivers


def apply_waivers(waivers: Sequence[Waiver], points: Sequence[Point]) -> tuple[set[Point], list[WaiverUse]]:
    """The points that are waived, and what each waiver did. One that a test has refuted waives nothing."""
    waived: set[Point] = set()
    uses, kinds, groups = [], {point.kind for point in points}, {point.group for point in points}
    for waiver in (waiver for waiver in waivers if waiver.kind in kinds):
        within = set(filter(_pattern(waiver.within).match, groups))
        near = [point for point in points if point.kind == waiver.kind and point.group in within]
        patterns = {name: _pattern(name) for name in waiver.names}
        found = {name: [p for p in near if pattern.match(p.name)] for name, pattern in patterns.items()}
        named = dict.fromkeys(point for some in found.values() for point in some)
        stale = ""
        if reached := next((point for point in named if point.hit), None):
            named, stale = {}, f"{waiver.place}: a test reached {reached.name} in {reached.group}"
        elif unused := [name for name, some in found.items() if not some]:
            stale = f"{waiver.place}: nothing is called {', '.join(unused)}"
        waived.update(named)
        uses.append(WaiverUse(waiver.kind, waiver.reason, len(named), stale))
    return waived, uses


def _pattern(text: str) -> re.Pattern[str]:
    """Only `*` is special, as names have brackets and question marks."""
    return re.compile(translate(re.sub(r"[\[?]", r"[\g<0>]", text)))
