"""Pools, reductions and the position of an extreme."""

import math
from collections.abc import Collection
from itertools import groupby

import numpy as np

from tilewright.compiler.library.quantized.scaling import Factor, limits, reach, rescale
from tilewright.compiler.library.quantized.windows import Slide, window_attributes
from tilewright.compiler.refusals import NotExact
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

# The zero points of the `scale` primitive have 17 bits.
_ZERO_POINT_LIMIT = 1 << 16
# `qadd` shifts its second operand left by 20 bits.
_QADD_INDEX_BITS = 11


def pool(builder: Builder, name: str, x: Value, rows: Slide, columns: Slide, dtype: str = "") -> Value:
    rows, columns = rows.trimmed().simplified(), columns.trimmed().simplified()
    shape = (x.shape[0], rows.positions, columns.positions, x.shape[3])
    window = (rows.kernel, columns.kernel)
    attributes = window_attributes(rows, columns)
    return builder.emit(name, shape, dtype or x.dtype, {"x": x}, window=window, **attributes)


def sum_type(dtype: str, count: int) -> str:
    """The narrowest type that holds any sum of `count` values; narrow lanes are faster."""
    low, high = limits(dtype)
    for wide in ("i16", "i32"):
        if limits(wide)[0] <= low * count and high * count <= limits(wide)[1]:
            return wide
    raise NotExact(f"a sum of {count} values could overflow 32 bits")


def average_pool(builder: Builder, x: Value, rows: Slide, columns: Slide, bounds: tuple[int, int]) -> Value:
    """The mean of each window without its padding, with ties away from zero."""
    heights, widths = rows.coverage(), columns.coverage()
    # An axis along which the count never changes is broadcast, which keeps the constant small.
    counts = np.outer(*(axis if np.ptp(axis) else axis[:1] for axis in (heights, widths)))
    most = int(counts.max())
    shift = 29 + int(counts.min()).bit_length()
    # Rounded up, a reciprocal keeps ties on the far side, and is exact while its error cannot bridge
    # the 1 / (2 * count) that separates any other quotient from a tie.
    reciprocals = -(-(1 << shift) // counts)
    if 2 * most * most * reach(x.dtype, 0) >= 1 << shift:
        raise NotExact(f"a window of {most} elements is too large to divide exactly")
    sums = pool(builder, "pool_sum", x, rows, columns, sum_type(x.dtype, most))
    multiplier: Value | int = int(reciprocals[0, 0])
    if counts.size > 1:
        multiplier = builder.constant(reciprocals.astype(np.int32)[None, :, :, None], "reciprocals")
    return rescale(builder, sums, multiplier, shift, "away", dtype=x.dtype, bounds=bounds)


def reduce(builder: Builder, name: str, x: Value, axes: Collection[int], dtype: str = "") -> Value:
    """Folds `axes` down to size 1, with one pool for each run of adjacent axes."""
    shape, dtype = list(x.shape), dtype or x.dtype
    wide_axes = [axis for axis, size in enumerate(shape) if size > 1]
    for reduced, group in groupby(wide_axes, key=lambda axis: axis in axes):
        if reduced:
            run = list(group)
            first, end = run[0], run[-1] + 1
            outer, length, inner = (
                math.prod(part) for part in (shape[:first], shape[first:end], shape[end:])
            )
            x = builder.reshape(x, (1, outer, length, inner))
            x = pool(builder, name, x, Slide(outer, 1), Slide(length, length), dtype)
            shape[first:end] = [1] * (end - first)
    if x.dtype != dtype:
        x = builder.elementwise("cast", x, dtype=dtype)
    return builder.reshape(x, shape)


def scaled_sum(
    builder: Builder, x: Value, axes: Collection[int], x_zero: int, factor: Factor, zero: int
) -> Value:
    """`factor` times the sum of `x - x_zero` over `axes`, rounded twice, plus `zero`."""
    count = math.prod(x.shape[axis] for axis in axes)
    if reach(x.dtype, x_zero) * count << max(31 - factor.shift, 0) >= 2**31:
        raise NotExact(f"a scaled sum of {count} values could overflow 32 bits")
    offset = x_zero * count
    if abs(offset) < _ZERO_POINT_LIMIT:
        sums = reduce(builder, "pool_sum", x, axes, sum_type(x.dtype, count))
    else:
        sums, offset = builder.elementwise("sub", reduce(builder, "pool_sum", x, axes, "i32"), offset), 0
    return rescale(builder, sums, *factor, "double", dtype=x.dtype, a_zero=offset, zero=zero)


def position_of_extreme(builder: Builder, x: Value, axis: int, *, largest: bool) -> Value:
    """The `i32` index of the first largest or smallest element along `axis`.

    Each element becomes a key with its rank above its index, so that one minimum finds both.
    """
    length = x.shape[axis]
    index_bits = (length - 1).bit_length()
    key_bits = 8 * item_bytes(x.dtype) + index_bits
    if key_bits > 32:
        raise NotExact(f"a {x.dtype} value and an index below {length} do not fit 32 bits together")
    dtype = "i16" if key_bits <= 16 else "i32"
    middle = sum(limits(x.dtype)) // 2
    sign, centre = (-1, middle) if largest else (1, middle + 1)
    # In the pool's own shape, all steps can run part by part.
    shape = (1, math.prod(x.shape[:axis]), length, math.prod(x.shape[axis + 1 :]))
    rows = builder.reshape(x, shape)
    indices = builder.constant(np.arange(length, dtype=DTYPES[dtype]).reshape(1, 1, length, 1), "indices")
    if item_bytes(x.dtype) == 1 and index_bits <= _QADD_INDEX_BITS:
        (low, high), weights = limits(dtype), {"b_multiplier": 1, "b_shift": index_bits + 1, "multiplier": 1}
        ending = {"shift": 19 - index_bits, "rounding": "floor", "zero": 0, "low": low, "high": high}
        keys = builder.elementwise(
            "qadd", rows, indices, dtype, a_zero=centre, a_negate=int(largest), b_zero=0, **weights, **ending
        )
    else:
        ranks = rescale(builder, rows, sign << index_bits, dtype=dtype, a_zero=centre)
        keys = builder.elementwise("add", ranks, indices)
    best = pool(builder, "pool_min", keys, Slide(shape[1], 1), Slide(length, length))
    index = builder.elementwise("and", best, (1 << index_bits) - 1)
    index = index if dtype == "i32" else builder.elementwise("cast", index, dtype="i32")
    return builder.reshape(index, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
