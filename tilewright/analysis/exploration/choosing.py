"""Which machines `--confirm` checks."""

from collections.abc import Sequence

from tilewright.analysis.exploration.point import Point
from tilewright.analysis.exploration.report import ExplorationReport
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError


def chosen(report: ExplorationReport, choices: Sequence[str | int]) -> list[Point]:
    """By default the picks. A choice is a role, a number on the front, a name, `reference` or `front`."""
    known = {role: [point] for role, point in report.picks.items()}
    known |= {"reference": [report.reference], "front": report.front}
    known |= {str(number): [point] for number, point in enumerate(report.front, 1)}
    known |= {point.name: [point] for point in report.points}
    words = [word.strip().lower() for choice in choices for word in str(choice).split(",")]
    for word in words:
        if word not in known:
            raise InputError(
                f"--choose {quote(word)}: there is no such machine; --resume spares a second search\n"
                f"  hint: {suggest(word, known)}"
            )
    return list({point.name: point for word in words or report.picks for point in known[word]}.values())
