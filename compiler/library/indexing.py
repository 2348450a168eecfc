"""Moves elements or rows, in a hardware loop, to or from places that are known only at run time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.products import blocks
from tilewright.compiler.library.integers import cast, compare
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number, bounds, combine, weighted_sum

#: Enough to cover the round trips of a load and a store.
_ENTRIES_UNDER_WAY = 4


class Walk(NamedTuple):
    """Elements `offset + index . strides` of a tensor."""

    tensor: Value
    offset: Number
    strides: Sequence[int]

    def moved(self, axis: int, by: Number) -> "Walk":
        return self._replace(offset=weighted_sum((self.offset, 1), (by, self.strides[axis])))


def copy_part(e: Emitter, source: Walk, target: Walk, sizes: Sequence[Number], most: Sequence[int]) -> None:
    """An axis whose size is known only at run time goes in blocks, and then what is left index by index."""
    axis = next((axis for axis, size in enumerate(sizes) if not isinstance(size, int)), None)
    if axis is None:
        shape = [min(bounds(size)[0], bound) for size, bound in zip(sizes, most, strict=True)]
        # One that is larger than its memory follows a check that fails, or is in a loop that never runs.
        fits = all(
            sum((n - 1) * s for n, s in zip(shape, walk.strides, strict=True)) < walk.tensor.type.elements
            for walk in (source, target)
        )
        if fits and min(shape) > 0:
            was_on_tiles, e.on_tiles = e.on_tiles, True
            e.write(e.read(source.tensor, shape, source.offset, source.strides), *target)
            e.on_tiles = was_on_tiles
        return
    e.note("lowering", "expansion into loops that move only as much as the sizes say")
    block = 1 << most[axis].bit_length() // 2
    whole = combine("/", sizes[axis], block)
    for count, size, first in (
        (whole, block, 0),
        (combine("%", sizes[axis], block), 1, combine("*", whole, block)),
    ):
        with e.loop(count) as counter:
            at = weighted_sum((first, 1), (counter, size))
            copy_part(
                e,
                source.moved(axis, at),
                target.moved(axis, at),
                [*sizes[:axis], size, *sizes[axis + 1 :]],
                most,
            )


def gather(e: Emitter, memory: Value, places: Value, result: Value, mask: Value | None = None) -> Value:
    """Fills the variable `result` where `mask` is 1. The caller checks the `places`, which count elements."""
    with _each(e, places, mask) as (lane, place):
        e.write(e.read(memory, (1,), place, dtype=result.dtype), result, lane)
    return e.settle(result)


def take_at(e: Emitter, x: Value, axis: int, indices: Value) -> Value:
    """The entries of `x` at those `i32` indices, which the caller checks. Each passes through a tile."""
    (count,), outer, inner = indices.shape, math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    places, was_on_tiles = e.elementwise("mul", indices, inner), e.on_tiles
    result, e.on_tiles = e.variable((*x.shape[:axis], count, *x.shape[axis + 1 :]), x.dtype), True
    hints, e.hints = e.hints, {"stages": _ENTRIES_UNDER_WAY}
    for first, size in blocks(e, count, 4 * _ENTRIES_UNDER_WAY):
        for entry in (weighted_sum((first, 1), (n, 1)) for n in range(size)):
            place = e.as_scalar(e.read(places, (1,), entry))
            tile = e.read(x, (outer, inner), place, (x.shape[axis] * inner, 1))
            e.write(tile, result, weighted_sum((entry, inner)), (count * inner, 1))
    e.on_tiles, e.hints = was_on_tiles, hints
    return e.settle(result)


def scatter(e: Emitter, x: Value, into: Value, places: Value, mask: Value | None = None) -> None:
    with _each(e, places, mask) as (lane, place):
        e.write(e.read(x, (1,), lane), into, place)


def compare_and_swap(e: Emitter, into: Value, places: Value, expect: Value, new: Value) -> Value:
    found = e.variable(places.shape, new.dtype)
    bits = f"u{8 * item_bytes(new.dtype)}"
    with _each(e, places, None) as (lane, place):
        old = e.read(into, (1,), place, dtype=bits)
        e.write(old, found, lane)
        with e.when(e.as_scalar(compare(e, "eq", old, e.read(expect, (1,), lane, dtype=bits), "i32"))):
            e.write(e.read(new, (1,), lane), into, place)
    return e.settle(found)


@contextmanager
def _each(e: Emitter, places: Value, mask: Value | None) -> Iterator[tuple[Number, Number]]:
    """The body gets each element's number, in row-major order, and its place."""
    e.note("lowering", "expansion into a loop over the elements")
    places, mask = cast(e, places, "i32"), mask and cast(e, mask, "i32")
    with (
        e.loop(places.type.elements) as lane,
        e.when(e.as_scalar(e.read(mask, (1,), lane))) if mask else nullcontext(),
    ):
        yield lane, e.as_scalar(e.read(places, (1,), lane))
