"""The memory that statements may touch, whichever way their branches go."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tilewright.isa.footprint import footprints
from tilewright.isa.machine import Machine
from tilewright.isa.spec.hardware_contract import PEER_FIELDS
from tilewright.verification.fuzz.programs.operands import extents
from tilewright.verification.fuzz.programs.sketch import Loop, Op, Statement

#: In place of a segment's number.
SCRATCHPAD, EVERY_SEGMENT = -1, -2


class Touch(NamedTuple):
    unit: str
    memory: int
    start: int
    stop: int
    writes: bool


#: For each loop's counter, its last value.
Spans = Mapping[int, int]


def spans_within(statement: Statement, spans: Spans) -> Spans:
    if isinstance(statement, Loop) and statement.counter:
        return {**spans, statement.counter: statement.span}
    return spans


def touches(machine: Machine, statement: Statement, spans: Spans) -> Iterator[Touch]:
    if not isinstance(statement, Op):
        for inner in statement.body:
            yield from touches(machine, inner, spans_within(statement, spans))
        return
    spec, fields = machine.instructions[statement.name], statement.fields
    if any(fields.get(name) for name in PEER_FIELDS):
        # This core's loads and stores stay on their side of an exchange with another.
        yield Touch(spec.unit, EVERY_SEGMENT, 0, 0, True)
    places = footprints(spec, fields)
    for access in spec.accesses:
        if access.name in places and access.space != "accumulator":
            slack = sum(spans.get(r, 0) for name, r in statement.patches if name == access.base.name)
            memory = SCRATCHPAD if access.space == "sram" else fields["segment"]
            for extent in extents(places[access.name], slack):
                yield Touch(spec.unit, memory, extent.start, extent.stop, access.writes)


def conflict(earlier: Sequence[Touch], later: Sequence[Touch]) -> bool:
    for _, memory, start, stop, writes in earlier:
        for other in later:
            if memory == other.memory:
                if start < other.stop and other.start < stop and (writes or other.writes):
                    return True
            elif EVERY_SEGMENT in (memory, other.memory) and SCRATCHPAD not in (memory, other.memory):
                return True
    return False
