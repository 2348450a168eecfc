"""Rounding and arithmetic on the elements of tiles.

Floats are worked on as doubles. Those have over twice the bits of any element type, so rounding a sum,
product, quotient or square root to a double first never changes the final result.
"""

import numpy as np

from tilewright.golden.rounding import DType, to_float
from tilewright.isa.dtypes import DTYPES, FLOATS, Array


def is_float(dtype: DType) -> bool:
    return any(dtype == DTYPES[name] for name in FLOATS)


def widen(x: Array) -> Array:
    return x.astype(np.float64 if is_float(x.dtype) else np.int64)


def narrow(x: Array, dtype: DType) -> Array:
    """Integers wrap, and floats round to the nearest."""
    return to_float(x, dtype) if is_float(dtype) else x.astype(dtype)


def multiply_add(a: Array, b: Array, x: Array) -> Array:
    """`a * b + x` of widened elements. For floats, a double that rounds just as the exact value does."""
    product = a * b
    return _odd_sum(product, x) if product.dtype.kind == "f" else np.asarray(product + x)


def element(number: int | float, dtype: DType) -> Array:
    """A scalar as an element, without axes. An integer wraps to an integer type, and else keeps its value."""
    if not is_float(dtype):
        return np.array(int(number) % (1 << 64), np.uint64).astype(dtype)
    near = float(number)
    rest = number - int(near) if isinstance(number, int) else 0
    with np.errstate(all="ignore"):
        return to_float(_odd_sum(np.array(near), np.array(float(rest))) if rest else np.array(near), dtype)


def _odd_sum(a: Array, b: Array) -> Array:
    """An inexact sum goes to the neighbour whose last bit is set, so that it cannot pass for a tie."""
    total = np.asarray(a + b)
    part = total - a
    error = (a - (total - part)) + (b - part)
    moves = np.isfinite(total) & (error != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)
