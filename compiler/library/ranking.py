"""The greatest or least few elements of each row."""

from collections.abc import Sequence

import numpy as np

from tilewright.compiler.library import integers
from tilewright.compiler.library.control import repeat
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import apply, cast, reinterpret
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.isa.pto.ir import FLOATS, Value
from tilewright.isa.pto.scalars import HIGHEST, LOWEST, Number


def top_k(e: Emitter, x: Value, count: int, *, largest: bool = True) -> tuple[Value, Value]:
    """The values and their i32 indices along the last axis, best first. Of equals, the first comes first."""
    length = x.shape[-1]
    rows = e.reshape(x, (x.type.elements // length, length))
    keys = _keys(e, rows) if largest else e.elementwise("xor", _keys(e, rows), -1)
    places = e.constant(np.arange(length, dtype=np.int32)[None])
    values, indices = (e.variable((rows.shape[0], count), "i32") for _ in range(2))

    def take_best(rank: Number, carried: Sequence[Value]) -> list[Value]:
        (left,) = carried
        best = reduce(e, "pool_max", integers.select(e, left, keys, LOWEST), [1])
        is_best = e.elementwise("and", integers.compare(e, "eq", keys, best, "i32"), left)
        index = reduce(e, "pool_min", integers.select(e, is_best, places, HIGHEST), [1])
        e.write(best, values, rank, (count, 1))
        e.write(index, indices, rank, (count, 1))
        return [e.elementwise("and", left, integers.compare(e, "ne", places, index, "i32"))]

    repeat(e, count, [e.full(rows.shape, "i32", 1)], take_best)
    found = e.settle(values) if largest else e.elementwise("xor", e.settle(values), -1)
    if x.dtype in FLOATS:
        found = reinterpret(e, _ordered(e, found), "f32")
    elif x.dtype == "u32":
        found = e.elementwise("xor", found, LOWEST)
    return cast(e, found, x.dtype), e.settle(indices)


def _keys(e: Emitter, x: Value) -> Value:
    """i32 in the order of the values. The sum makes both zeros +0."""
    if x.dtype in FLOATS:
        return _ordered(e, reinterpret(e, apply(e, "fadd", x, 0.0, "f32"), "i32"))
    keys = integers.cast(e, x, "i32")
    return e.elementwise("xor", keys, LOWEST) if x.dtype == "u32" else keys


def _ordered(e: Emitter, bits: Value) -> Value:
    """Negative floats fall as their bits rise. It is its own inverse."""
    return e.elementwise("xor", bits, e.elementwise("and", e.elementwise("shr", bits, 31), HIGHEST))
