"""A coverage report as text: the summary, and the Markdown page with every hole."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from tilewright.isa.spec.markdown import markdown_table
from tilewright.verification.coverage.points import Kind, Point, signal_bit
from tilewright.verification.coverage.report import TARGETS, CoverageReport, Tally

PAGE_FILE = "coverage.md"
_TITLES: dict[Kind, str] = {"bin": "Functional bins", "line": "Lines", "toggle": "Toggles"}
_FIGURES = ("hit", "waived", "total", "no waivers", "with waivers")


def summary_rows(report: CoverageReport) -> list[list[str]]:
    """A heading, then each kind, with the groups of bins below theirs."""
    rows = [["", *_FIGURES, "target"]]
    for kind, groups in report.groups.items():
        verdict = f"{TARGETS[kind]:.0%}, {'met' if report.meets(kind) else 'MISSED'}"
        rows.append([_TITLES[kind], *_figures(report.total(kind)), verdict])
        rows += [[f"  {name}", *_figures(tally), ""] for name, tally in groups.items() if kind == "bin"]
    return rows


def markdown(report: CoverageReport) -> str:
    lines = [f"# Coverage of {_code(report.arch)}", ""]
    lines += [
        f"{report.tests:,} tests from seed {report.seed}; {report.cycles:,} cycles of the RTL matched.",
        "",
    ]
    lines += _table(summary_rows(report))
    if report.mismatches:
        lines += ["## Mismatches", "", "These tests count for no bin.", ""]
        for name, text in report.mismatches.items():
            lines += [f"{_code(name)}:", "", *(f"    {line}" for line in text.splitlines()), ""]
    lines += ["## Waivers", ""]
    uses = [[w.kind, f"{w.waived:,}", _code(w.reason), _code(w.stale)] for w in report.waivers]
    lines += _table([["kind", "points", "reason", "stale"], *uses])
    for kind, groups in report.groups.items():
        if kind != "bin":
            lines += [f"## {_TITLES[kind]} by module", ""]
            lines += _table(
                [["module", *_FIGURES], *([_code(m), *_figures(groups[m])] for m in sorted(groups))]
            )
    for kind in report.groups:
        holes = sorted((hole for hole in report.holes if hole.kind == kind), key=lambda h: (h.group, h.line))
        lines += [f"## Holes: {_TITLES[kind].lower()}", "", *([] if holes else ["None.", ""])]
        for group, members in groupby(holes, lambda hole: hole.group):
            entries = (_signals if kind == "toggle" else _named)(members)
            lines += [f"### {_code(group)}", "", *(f"- {entry}" for entry in entries), ""]
    return "\n".join(lines)


def _figures(tally: Tally) -> list[str]:
    # Rounded down, so that a miss never reads as its target.
    shares = [f"{math.floor(share * 1000) / 10:.1f}%" for share in (tally.raw, tally.share)]
    return [f"{tally.hit:,}", f"{tally.waived:,}", f"{tally.total:,}", *shares]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    return [markdown_table(rows[0], rows[1:]), ""]


def _code(text: str) -> str:
    """Names and reasons are users' text, which must not become markup."""
    text = " ".join(text.split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " * (len(fence) > 1)
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def _named(holes: Iterable[Point]) -> Iterator[str]:
    return (f"line {hole.line}, {_code(hole.name)}" if hole.line else _code(hole.name) for hole in holes)


def _signals(holes: Iterable[Point]) -> Iterator[str]:
    """Each signal once, with the bits that did not both rise and fall."""
    bits: dict[str, set[int]] = {}
    for hole in holes:
        signal, bit = signal_bit(hole.name)
        bits.setdefault(signal, set()).add(bit)
    for signal, numbers in bits.items():
        runs = (
            [bit for _, bit in run] for _, run in groupby(enumerate(sorted(numbers)), lambda p: p[1] - p[0])
        )
        spans = (f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
        yield f"{_code(signal)} {', '.join(spans)}"
