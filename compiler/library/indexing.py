"""Moves one element at a time, in a hardware loop, to or from places that are known only at run time."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.integers import cast, compare
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number


def gather(e: Emitter, memory: Value, places: Value, result: Value, mask: Value | None = None) -> Value:
    """Fills the variable `result` where `mask` is 1. The caller checks the `places`, which count elements."""
    with _each(e, places, mask) as (lane, place):
        e.write(e.read(memory, (1,), place, dtype=result.dtype), result, lane)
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
