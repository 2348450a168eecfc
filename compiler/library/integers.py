"""Comparison, selection and division of integers, out of the operations that the vector unit has."""

import numpy as np

from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value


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


def only_value(b: Builder, x: Value) -> int | None:
    """The number that every element of `x` is known to be, if there is one."""
    data = b.data(x)
    return int(data.min()) if data is not None and data.min() == data.max() else None


def divide(b: Builder, x: Value, y: Value, *, floor: bool) -> tuple[Value, Value]:
    """The quotient, rounded down or else toward zero, and its remainder. A zero in `y` gives any value."""
    dividend = cast(b, magnitude(b, x), _unsigned(x))
    if (known := only_value(b, y)) and np.broadcast_shapes(x.shape, y.shape) == x.shape:
        quotient = _divide_by_number(b, dividend, abs(known))
    else:
        quotient = _long_division(b, dividend, cast(b, magnitude(b, y), _unsigned(x)))
    if x.dtype[0] == "i":
        # All ones where the signs differ.
        signs = b.elementwise("shr", b.elementwise("xor", x, y), 8 * item_bytes(x.dtype) - 1)
        quotient = b.elementwise("sub", b.elementwise("xor", cast(b, quotient, x.dtype), signs), signs)
        if floor:
            inexact = nonzero(b, _remainder(b, x, quotient, y), x.dtype)
            quotient = b.elementwise("sub", quotient, b.elementwise("and", signs, inexact))
    return quotient, _remainder(b, x, quotient, y)


def _remainder(b: Builder, x: Value, quotient: Value, y: Value | int) -> Value:
    return b.elementwise("sub", x, b.elementwise("mul", quotient, y))


def _long_division(b: Builder, dividend: Value, divisor: Value) -> Value:
    quotient, rest = None, dividend
    for bit in reversed(range(8 * item_bytes(dividend.dtype))):
        # Shifting the rest down, and not the divisor up, keeps the comparison within the type.
        fits = compare(b, "ge", b.elementwise("shr", rest, bit), divisor, rest.dtype)
        digit = b.elementwise("shl", fits, bit)
        rest = _remainder(b, rest, digit, divisor)
        quotient = digit if quotient is None else b.elementwise("or", quotient, digit)
    assert quotient is not None
    return quotient


def _divide_by_number(b: Builder, dividend: Value, divisor: int) -> Value:
    """The unsigned quotient, by a shift or by the divisor's reciprocal."""
    log = divisor.bit_length() - 1
    if divisor.bit_count() == 1:
        return b.elementwise("shr", dividend, log)
    if dividend.dtype != "u32":
        # Rounded up, a reciprocal of 17 bits is exact for 16.
        shift = 17 + log
        return rescale(b, dividend, ceil_div(1 << shift, divisor), shift, "floor", dtype=dividend.dtype)
    # The multiplier takes 31 bits of each factor, which leaves the estimate at most 1 too low.
    half = cast(b, b.elementwise("shr", dividend, 1), "i32")
    estimate = cast(b, rescale(b, half, (1 << 31 + log) // divisor, 30 + log, "floor", dtype="i32"), "u32")
    short = compare(b, "ge", _remainder(b, dividend, estimate, divisor), divisor, "u32")
    return b.elementwise("add", estimate, short)


def _unsigned(x: Value) -> str:
    return f"u{8 * item_bytes(x.dtype)}"
