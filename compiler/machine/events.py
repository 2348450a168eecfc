"""Turns dependences into waits and signals."""

from collections import Counter
from collections.abc import Sequence

from tilewright.compiler.machine.dependences import Needs
from tilewright.compiler.machine.ir import MachineOp

#: For each instruction, the units that it waits for and those that it signals.
Events = list[tuple[set[str], set[str]]]


def place_events(ops: Sequence[MachineOp], needs: Sequence[Needs], *, prune: bool) -> Events:
    """A unit waits on another only for instructions later than the last it waited for, so tokens pair up.

    With `prune`, it also learns from each token all that the token's producer knew to have retired.
    """
    waits: list[set[str]] = [set() for _ in ops]
    signals: list[set[str]] = [set() for _ in ops]
    knows: dict[str, Needs] = {}
    knew: list[Needs] = []
    for position, (op, wanted) in enumerate(zip(ops, needs, strict=True)):
        known = knows.setdefault(op.spec.unit, {})
        for producer, producer_position in sorted(wanted.items(), key=lambda need: -need[1]):
            if producer_position > known.get(producer, -1):
                waits[position].add(producer)
                signals[producer_position].add(op.spec.unit)
                known[producer] = producer_position
                if prune:
                    known |= {
                        unit: max(at, known.get(unit, -1)) for unit, at in knew[producer_position].items()
                    }
        knew.append(dict(known))
    return list(zip(waits, signals, strict=True))


def place_loop_events(
    ops: Sequence[MachineOp], needs: Sequence[Needs]
) -> tuple[Events, Counter[tuple[str, str]]]:
    """For a body that repeats without a fence. A negative position in `needs` is of the round before.

    Also gives, by producer and consumer, the tokens that cross from one round to the next. As many must be
    given before the first round, and taken after the last.
    """
    events: Events = [(set(), set()) for _ in ops]
    known: dict[tuple[str, str], int] = {}
    for op, wanted in zip(ops, needs, strict=True):
        for producer, position in wanted.items():
            pair = producer, op.spec.unit
            known[pair] = max(known.get(pair, -2 * len(ops)), position - len(ops))
    crossing = Counter[tuple[str, str]]()
    for at, (op, wanted) in enumerate(zip(ops, needs, strict=True)):
        for producer, position in wanted.items():
            if position > known[pair := (producer, op.spec.unit)]:
                known[pair] = position
                events[at][0].add(producer)
                events[position][1].add(op.spec.unit)
                crossing[pair] += position < 0
    return events, +crossing
