"""Float arithmetic with NumPy's broadcasting, conversions, signs and selection."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.isa.dtypes import DTYPES, FLOATS, item_bytes
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

#: The outcomes of `fcmp`, and those for which each comparison holds.
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
OUTCOMES = {
    "lt": LESS,
    "le": LESS | EQUAL,
    "eq": EQUAL,
    "ge": GREATER | EQUAL,
    "gt": GREATER,
    "ne": 15 - EQUAL,
}


def constant(builder: Builder, values: ArrayLike, dtype: str = "f32") -> Value:
    return builder.constant(np.asarray(values).astype(DTYPES[dtype]))


def apply(
    builder: Builder,
    name: str,
    a: Value | float,
    other: Value | float | None = None,
    dtype: str = "",
    **attributes: Any,
) -> Value:
    """An element-wise primitive on operands of any ranks. A number counts as an f32."""
    tensors = [x for x in (a, other) if isinstance(x, Value)]
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    rank = len(shape) or 1
    first = with_rank(builder, a if isinstance(a, Value) else constant(builder, a), rank)
    second = with_rank(builder, other, rank) if isinstance(other, Value) else other
    result = builder.elementwise(name, first, second, dtype or tensors[0].dtype, **attributes)
    return builder.reshape(result, shape)


def cast(builder: Builder, x: Value, dtype: str, rmode: str = "", sat: bool = False) -> Value:
    """By default floats round to the nearest even and integers toward zero. `sat` is for integers."""
    if x.dtype == dtype:
        return x
    if dtype in FLOATS:
        return apply(builder, "fcvt" if x.dtype in FLOATS else "itof", x, None, dtype, rmode=rmode or "rne")
    if x.dtype in FLOATS:
        return apply(builder, "ftoi", x, None, dtype, rmode=rmode or "rtz", sat=sat)
    return apply(builder, "cast", x, None, dtype)


def clamp(builder: Builder, x: Value, low: float, high: float, dtype: str = "") -> Value:
    """NaN stays."""
    if (low, high) == (-math.inf, math.inf):
        return cast(builder, x, dtype or x.dtype)
    return apply(builder, "fcvt", x, None, dtype, rmode="rne", low=float(low), high=float(high))


def negate(builder: Builder, x: Value) -> Value:
    return apply(builder, "fmul", x, -1.0)


def absolute(builder: Builder, x: Value) -> Value:
    return apply(builder, "fmax", x, negate(builder, x))


def select(builder: Builder, condition: Value, x: Value, y: Value) -> Value:
    """The bits of `x` where the integer `condition` is not 0, and else those of `y`."""
    bits = f"i{8 * item_bytes(x.dtype)}"
    unsigned = cast(builder, condition, f"u{8 * item_bytes(condition.dtype)}")
    ones = apply(builder, "mul", cast(builder, apply(builder, "min", unsigned, 1), bits), -1)
    chosen, other = (reinterpret(builder, value, bits) for value in (x, y))
    difference = apply(builder, "and", apply(builder, "xor", chosen, other), ones)
    return reinterpret(builder, apply(builder, "xor", difference, other), x.dtype)


def reinterpret(builder: Builder, x: Value, dtype: str) -> Value:
    if x.dtype == dtype:
        return x
    return apply(builder, "reinterpret" if {x.dtype, dtype} & set(FLOATS) else "cast", x, None, dtype)
