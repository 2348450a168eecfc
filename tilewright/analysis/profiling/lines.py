"""A PTO program's cycles, by the line of its source."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.analysis.profiling.causes import limit_of
from tilewright.analysis.profiling.recording import Recording
from tilewright.isa.binary.program import Kernel, Program
from tilewright.isa.pto.syntax import Location


@dataclass(frozen=True)
class LineProfile:
    """`cycles` is the line's part of the cycle model's critical path, so the lines' add up to its total.

    `busy` has the cycles for which each unit worked for the line, also where other work hid them.
    """

    file: str
    line: int
    text: str
    cycles: int
    limit: str | None
    busy: Mapping[str, int]


def line_profiles(program: Program, recording: Recording) -> list[LineProfile]:
    """In the source's order. A wait counts for the instruction that ends it."""
    places = [step.places for step in program.steps if isinstance(step, Kernel)]
    known: dict[tuple[str, int], Location] = {}
    keys = [{pc: _key(at, known) for pc, at in kernel.items()} for kernel in places]
    causes: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    busy: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for each in recording.activities:
        if key := keys[each.kernel].get(each.issued.pc):
            busy[key][each.issued.spec.unit] += each.end - each.first
    waited, key = Counter[str](), None
    for stretch in recording.path:
        waited += stretch.causes
        if stretch.issued and (own := keys[stretch.kernel].get(stretch.issued.pc)):
            key = own
            causes[key] += waited
            waited = Counter()
    if key:
        causes[key] += waited
    return [
        LineProfile(*key, _text(known[key]), causes[key].total(), limit_of(causes[key]), dict(busy[key]))
        for key in sorted({*causes, *busy})
    ]


def _key(at: Location, known: dict[tuple[str, int], Location]) -> tuple[str, int]:
    known[key := (at.source.path, at.line)] = at
    return key


def _text(at: Location) -> str:
    text = at.source.text
    end = text.find("\n", at.offset)
    return text[text.rfind("\n", 0, at.offset) + 1 : None if end < 0 else end].strip()[:200]
