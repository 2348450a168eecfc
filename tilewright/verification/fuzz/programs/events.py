"""Orders the statements of one core by events. It shares nothing with the compiler's placement.

Every token is given and taken within one block, so that a body can run any number of times. Seen from
outside, a body is one long instruction on each of its units, with a sync before or after it where needed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tilewright.isa.machine import Machine
from tilewright.verification.fuzz.programs.sketch import Loop, Op, Statement, ops_in
from tilewright.verification.fuzz.programs.touches import Spans, Touch, conflict, spans_within, touches


@dataclass
class Events:
    """A unit's part in a statement. `known` counts each unit's parts that have retired when this has."""

    touches: Sequence[Touch]
    known: dict[str, int]
    wait: set[str] = field(default_factory=set)
    signal: set[str] = field(default_factory=set)


@dataclass
class Ordered:
    """A statement with its events by unit. `again` orders a loop's next round after this one."""

    statement: Statement
    events: dict[str, Events]
    body: list["Ordered"] = field(default_factory=list)
    again: dict[str, Events] = field(default_factory=dict)


class _Block:
    def __init__(self, machine: Machine, spans: Spans) -> None:
        self._machine, self._spans = machine, spans
        self._parts: dict[str, list[Events]] = {unit: [] for unit in machine.units}
        self._known = {unit: dict.fromkeys(machine.units, 0) for unit in machine.units}
        # A token must not be left lying while a body runs that may use the same event.
        self._first_producer = dict.fromkeys(machine.units, 0)
        self._last_producer: dict[tuple[str, str], int] = defaultdict(int)

    def add(self, statement: Statement) -> Ordered:
        if isinstance(statement, Op):
            return Ordered(statement, self.start(statement, statement.after))
        ordered = Ordered(statement, self.start(statement))
        self._first_producer |= {unit: len(self._parts[unit]) for unit in ordered.events}
        inner = _Block(self._machine, spans_within(statement, self._spans))
        ordered.body = [inner.add(each) for each in statement.body]
        if isinstance(statement, Loop):
            ordered.again = inner.start(statement)
        return ordered

    def start(self, statement: Statement, after: Sequence[str] = ()) -> dict[str, Events]:
        touched = list(touches(self._machine, statement, self._spans))
        units = dict.fromkeys(self._machine.instructions[op.name].unit for op in ops_in([statement]))
        events = {unit: self._wait(unit, [t for t in touched if t.unit == unit], after) for unit in units}
        for unit, part in events.items():
            self._parts[unit].append(part)
            part.known[unit] = len(self._parts[unit])
        return events

    def _wait(self, unit: str, touched: Sequence[Touch], after: Sequence[str]) -> Events:
        known, wait = self._known[unit], set()
        for producer, parts in self._parts.items():
            needed = len(parts) if producer in after else self._last_conflict(producer, unit, touched)
            needed = needed and max(needed, self._first_producer[producer])
            if needed > self._last_producer[producer, unit]:
                self._last_producer[producer, unit] = needed
                parts[needed - 1].signal.add(unit)
                wait.add(producer)
                known |= {name: max(n, parts[needed - 1].known[name]) for name, n in known.items()}
        return Events(touched, known.copy(), wait)

    def _last_conflict(self, producer: str, unit: str, touched: Sequence[Touch]) -> int:
        if producer == unit:
            # A unit's writes land in order, and only one that overlaps can read too early.
            touched = [t for t in touched if not t.writes and self._machine.units[unit].overlaps]
        parts = self._parts[producer]
        unordered = range(len(parts), self._known[unit][producer], -1) if touched else ()
        return next((number for number in unordered if conflict(parts[number - 1].touches, touched)), 0)


def order(machine: Machine, statements: Sequence[Statement]) -> list[Ordered]:
    block = _Block(machine, {})
    return [block.add(statement) for statement in statements]
