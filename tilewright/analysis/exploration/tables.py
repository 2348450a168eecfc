"""A report's tables and remarks, in words that the terminal and the page share."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tilewright.analysis.exploration.budget import AREAS, FPGA_RESOURCES
from tilewright.analysis.exploration.report import ExplorationReport

_NAMES = "Names: ROWSxCOLS, s SRAM KiB, b banks, w bus bits, c cores, v vector and d drain lanes, t taps."
_OPTIONS = (
    "Also q queue depth, r reads in flight, p RAM ports, and the flags fused, counters and low (reset). "
    "The other options go by the last word of their key, and dwfloats is depthwise.floats."
)
EXTRAPOLATED = "*"
_MOST_LISTED = 5
_STANDING = {
    "failed": "cannot run the models",
    "more_host": "leaves more to the host",
    "over_budget": "is over the budget",
    "outside": "is outside the values searched",
}


class Table(NamedTuple):
    """The first row is the heading. `right` numbers the columns that are aligned to the right."""

    rows: list[list[str]]
    right: range


def front_table(report: ExplorationReport) -> Table:
    """The reference comes last, unless it is on the front."""
    times = ["ms"] if report.clock_mhz else []
    names = [name for name in AREAS if name != "share" or report.resource == name]
    areas = [AREAS[name].replace("block", "Block") for name in names]
    rows = [["#", "Machine", *areas, "µJ", "Cycles", *times, "Speed", ""]]
    numbered = [(str(number), point) for number, point in enumerate(report.front, 1)]
    for number, point in numbered + [("", report.reference)] * (report.reference not in report.front):
        roles = [role for role, picked in report.picks.items() if picked is point]
        roles += [f"reference ({report.reference_name})"] if point is report.reference else []
        area = point.area
        figures = [
            _shown(getattr(area, name), "{:,}" if name in FPGA_RESOURCES else "{:,.2f}")
            + EXTRAPOLATED * area.is_extrapolated(name)
            for name in names
        ]
        figures += [
            _shown(point.energy_uj, "{:,.1f}") + EXTRAPOLATED * area.chip_extrapolated,
            _shown(point.cycles),
        ]
        figures += [_shown(report.milliseconds(point), "{:,.3f}") for _ in times]
        rows.append(
            [number, point.name, *figures, _shown(report.speedup(point), "{:.2f}x"), ", ".join(roles)]
        )
    return Table(rows, range(2, len(rows[0]) - 1))


def confirmation_table(report: ExplorationReport) -> Table | None:
    rows = [["Machine", "Confirmed", "Predicted", "Measured", "Error"]]
    for point in report.points:
        if found := point.confirmation:
            pairs = [
                (f"{model}, cycles on RTL", run.ideal_cycles, found.rtl_cycles.get(model))
                for model, run in point.runs.items()
            ]
            pairs += [
                (f"{words} by synthesis", getattr(point.area, name), getattr(found.area, name, None))
                for name, words in FPGA_RESOURCES.items()
            ]
            for index, (what, predicted, measured) in enumerate(pairs):
                error = f"{predicted / measured - 1:+.1%}" if measured and predicted is not None else "-"
                rows.append([point.name * (not index), what, _shown(predicted), _shown(measured), error])
    return Table(rows, range(2, 5)) if rows[1:] else None


def verdicts(report: ExplorationReport) -> Iterator[str]:
    for point in report.points:
        if point.confirmation:
            yield from (f"FAILED {point.name}: {problem}" for problem in point.confirmation.problems)
    if report.ok:
        yield "Each of these runs on the RTL matched the golden model bit for bit."
    if report.board:
        yield "Here both counts are without the board's memory, which `verify --on board --port sim` has."


def remarks(report: ExplorationReport) -> Iterator[str]:
    within = f", within {report.budget}" if report.budget.limits else ""
    yield f"{len(report.front)} of the {len(report.points)} machines tried are on the front{within}."
    if report.reference.status in _STANDING:
        yield f"The reference, {report.reference_name}, {_STANDING[report.reference.status]}."
    if report.front:
        host = report.front[0].host_ops
        yield (
            f"The host runs, in time that is not counted: {_some(host)}."
            if host
            else "The host runs nothing."
        )
    if more := [point for point in report.points if point.status == "more_host"]:
        yield f"{len(more)} left more to the host, and are off the front, such as: {_some(more[0].host_ops)}."
    reasons = Counter(point.error.splitlines()[0] for point in report.points if point.error)
    for reason, count in reasons.most_common(_MOST_LISTED):
        yield f"{count} failed: {reason}"
    if len(reasons) > _MOST_LISTED:
        yield f"{sum(count for _, count in reasons.most_common()[_MOST_LISTED:])} failed for other reasons."
    yield from report.assumptions
    shown = [*report.front, report.reference]
    if any(map(report.is_extrapolated, shown)):
        yield f"{EXTRAPOLATED} Extrapolated: the machine is larger than any that the model was checked on."
    yield _NAMES
    if any(re.search(r"-t\d+-(?!f$)", point.name) for point in shown):
        yield _OPTIONS


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def _shown(number: float | None, form: str = "{:,}") -> str:
    return "-" if number is None else form.format(number)
