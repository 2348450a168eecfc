"""Turns dependences into waits and signals."""

from collections.abc import Sequence

from tilewright.compiler.machine.dependences import Needs
from tilewright.compiler.machine.ir import MachineOp
from tilewright.isa.binary.encoding import Instruction


def place_events(ops: Sequence[MachineOp], needs: Sequence[Needs], *, prune: bool) -> list[Instruction]:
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
    return [op.instruction(wait, signal) for op, wait, signal in zip(ops, waits, signals, strict=True)]
