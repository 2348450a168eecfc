"""Finds that tile operations repeat at other offsets, and makes a loop's body of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilewright.isa.pto.ir import Op, map_blocks, walk
from tilewright.isa.pto.scalars import Atom, Scalar, weighted_sum


def differences(first: Sequence[Op], second: Sequence[Op]) -> list[int] | None:
    """By how much the offset of each operation grows, if nothing else differs."""
    ours, theirs, steps = list(walk(first)), list(walk(second)), []
    if not ours or len(ours) != len(theirs):
        return None
    for a, b in zip(ours, theirs, strict=True):
        step = weighted_sum((b.attributes.get("offset", 0), 1), (a.attributes.get("offset", 0), -1))
        if _form(a) != _form(b) or isinstance(step, Scalar):
            return None
        steps.append(step)
    return steps


def steps_alike(first: Sequence[Op], later: Sequence[Op], steps: Sequence[int], turns: int) -> bool:
    return differences(first, later) == [step * turns for step in steps]


def moved(ops: Sequence[Op], steps: Iterator[int], counter: Atom) -> tuple[Op, ...]:
    """With each offset growing by its step."""
    result = []
    for op in ops:
        if step := next(steps):
            offset = weighted_sum((op.attributes["offset"], 1), (Scalar.of(counter), step))
            op = replace(op, attributes={**op.attributes, "offset": offset})
        result.append(map_blocks(op, lambda inner: moved(inner, steps, counter)))
    return tuple(result)


def _form(op: Op) -> object:
    attributes = {key: value for key, value in op.attributes.items() if key != "offset"}
    # As text, a NaN equals itself.
    return op.name, op.results, op.operands, repr(attributes), [len(block.ops) for block in op.blocks]
