"""Finds what an event wrote of a watched expression."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tilewright.debugger.target import Definition, Event, Place, Target, UsageError, Variable, Write
from tilewright.debugger.views import Expression, as_bytes, plain
from tilewright.isa.dtypes import Array

#: How many elements a hit lists.
MAX_CHANGES = 256


@dataclass(frozen=True)
class Change:
    """`old` is None if the element had no value. A float that is not finite is text."""

    index: tuple[int, ...]
    old: int | float | str | None
    new: int | float | str


@dataclass(frozen=True)
class Hit:
    """`writer` wrote `count` elements of watch `number`; `changes` has the first of them."""

    number: int
    expression: str
    writer: Place
    count: int
    changes: tuple[Change, ...]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"writer": self.writer.to_json(), "changes": list(map(asdict, self.changes))}


def check_watch(number: int, expression: Expression, target: Target, event: Event) -> list[Hit]:
    """A write counts even if it leaves the value as it was."""
    try:
        variable = target.find(expression.name)
        found = [
            *(_defined(expression, r) for r in event.results if r.new.memory == variable.memory),
            *(_written(expression, variable, w) for w in event.writes if w.memory == variable.memory),
        ]
    except UsageError:
        # This kernel lacks the segment, or this iteration's tile the element.
        return []
    return [Hit(number, expression.text, event.place, count, changes) for count, changes in found if count]


def _defined(expression: Expression, definition: Definition) -> tuple[int, tuple[Change, ...]]:
    new = expression.recast(definition.new)
    try:
        old = expression.recast(definition.old).array if definition.old else None
    except UsageError:
        old = None
    ranges = [
        range(part.start, min(part.stop, size), part.step)
        for part, size in zip(expression.ranges(new), new.array.shape, strict=True)
    ]
    shape, changes = tuple(map(len, ranges)), []
    count = int(np.prod(shape))
    for flat in range(min(count, MAX_CHANGES)):
        index = tuple(part[int(i)] for part, i in zip(ranges, np.unravel_index(flat, shape), strict=True))
        changes.append(Change(index, _element(old, index), _element(new.array, index)))
    return count, tuple(changes)


def _element(array: Array | None, index: tuple[int, ...]) -> Any:
    if array is None or array.ndim != len(index) or any(map(int.__ge__, index, array.shape)):
        return None
    return plain(np.asarray(array[index])).item()


def _written(expression: Expression, variable: Variable, write: Write) -> tuple[int, tuple[Change, ...]]:
    variable = expression.recast(variable)
    array, offsets = variable.array, write.addresses - variable.base
    (inside,) = np.nonzero((offsets >= 0) & (offsets < array.nbytes))
    elements = np.unique(offsets[inside] // array.itemsize)
    elements = elements[_selected(elements, array.shape, expression.ranges(variable))]
    listed = elements[:MAX_CHANGES]
    new = as_bytes(array).view(array.dtype)[listed]
    old, had_value = new.copy(), np.ones(len(listed), bool)
    inside = inside[np.isin(offsets[inside] // array.itemsize, listed)]
    rows, columns = np.divmod(offsets[inside], array.itemsize)
    rows = np.searchsorted(listed, rows)
    old.view(np.uint8)[rows * array.itemsize + columns] = write.old[inside]
    if write.old_known is not None:
        had_value[rows] = write.old_known[inside]
    return len(elements), tuple(
        Change(tuple(map(int, np.unravel_index(flat, array.shape))), before if had else None, after)
        for flat, before, had, after in zip(listed, plain(old), had_value, plain(new), strict=True)
    )


def _selected(elements: Array, shape: tuple[int, ...], ranges: Sequence[range]) -> Array:
    chosen = np.ones(len(elements), bool)
    for indices, part in zip(np.unravel_index(elements, shape) if shape else (), ranges, strict=True):
        chosen &= (indices >= part.start) & (indices < part.stop) & ((indices - part.start) % part.step == 0)
    return chosen
