"""Comparison, selection and division of integers, out of the operations that the vector unit has."""

import numpy as np

from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

COMPARISONS = ("eq", "ne", "lt", "gt", "le", "ge")


def cast(b: Builder, x: Value, dtype: str) -> Value:
    return x if x.dtype == dtype else b.elementwise("cast", x, dtype=dtype)


def constant_like(b: Builder, x: Value, number: int) -> Value:
    """One element of the type and rank of `x`, wrapped, which broadcasts."""
    return b.constant(np.full((1,) * len(x.shape), number, np.int64).astype(DTYPES[x.dtype]))


def nonzero(b: Builder, x: Value, dtype: str = "u8") -> Value:
    return cast(b, b.elementwise("min", cast(b, x, _unsigned(x)), 1), dtype)


def compare(b: Builder, mode: str, x: Value, y: Value | int, dtype: str = "u8") -> Value:
    """1 where `x mode y` holds, else 0. A number must lie within the type of `x`."""
    # x is below y just where their maximum is not x.
    other = y if mode in ("eq", "ne") else b.elementwise("max" if mode in ("lt", "ge") else "min", x, y)
    differs = nonzero(b, b.elementwise("xor", x, other), dtype)
    return differs if mode in ("ne", "lt", "gt") else b.elementwise("xor", differs, 1)


def select(b: Builder, where: Value, x: Value, y: Value | int) -> Value:
    """`x` where `where` is 1, and `y` where it is 0."""
    return b.elementwise("xor", b.elementwise("mul", b.elementwise("xor", x, y), cast(b, where, x.dtype)), y)


def negate(b: Builder, x: Value) -> Value:
    return b.elementwise("sub", constant_like(b, x, 0), x)


def magnitude(b: Builder, x: Value) -> Value:
    """The lowest value stays as it is, which is right when it is read as unsigned."""
    return x if x.dtype[0] == "u" else b.elementwise("max", x, negate(b, x))


def divide(b: Builder, x: Value, y: Value, *, floor: bool) -> tuple[Value, Value]:
    """The quotient, rounded down or else toward zero, and its remainder. `y` must hold no zero."""
    dividend, divisor = (cast(b, magnitude(b, value), _unsigned(x)) for value in (x, y))
    quotient, rest = None, dividend
    for bit in reversed(range(8 * item_bytes(x.dtype))):
        # Shifting the rest down, and not the divisor up, keeps the comparison within the type.
        fits = compare(b, "ge", b.elementwise("shr", rest, bit), divisor, rest.dtype)
        digit = b.elementwise("shl", fits, bit)
        rest = b.elementwise("sub", rest, b.elementwise("mul", digit, divisor))
        quotient = digit if quotient is None else b.elementwise("or", quotient, digit)
    assert quotient is not None
    if x.dtype[0] == "u":
        return quotient, rest
    # All ones where the signs differ.
    signs = b.elementwise("shr", b.elementwise("xor", x, y), 8 * item_bytes(x.dtype) - 1)
    quotient = b.elementwise("sub", b.elementwise("xor", cast(b, quotient, x.dtype), signs), signs)
    if floor:
        quotient = b.elementwise("add", quotient, b.elementwise("mul", signs, nonzero(b, rest, x.dtype)))
    return quotient, b.elementwise("sub", x, b.elementwise("mul", quotient, y))


def _unsigned(x: Value) -> str:
    return f"u{8 * item_bytes(x.dtype)}"
