"""Floats as integers: their bits, signs, significands and exponents."""

from tilewright.compiler.library import integers
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

FRACTION_BITS = 23
BIAS = 127
SIGN = -(1 << 31)
INFINITY = 0x7F800000

_LESS, _EQUAL, _GREATER, _UNORDERED = 1, 2, 4, 8
#: The outcomes of `fcmp` for which each relation holds. `apart` is `ne` without NaN.
_HOLDS = {
    "eq": _EQUAL,
    "ne": _LESS | _GREATER | _UNORDERED,
    "lt": _LESS,
    "gt": _GREATER,
    "le": _LESS | _EQUAL,
    "ge": _GREATER | _EQUAL,
    "apart": _LESS | _GREATER,
}


def as_bits(b: Builder, x: Value) -> Value:
    return b.elementwise("reinterpret", x, dtype=f"i{8 * item_bytes(x.dtype)}")


def as_float(b: Builder, bits: Value, dtype: str = "f32") -> Value:
    return b.elementwise("reinterpret", bits, dtype=dtype)


def resized(b: Builder, x: Value, dtype: str) -> Value:
    """A float in another float type, rounded to the nearest."""
    return x if x.dtype == dtype else b.elementwise("fcvt", x, dtype=dtype)


def holds(b: Builder, mode: str, x: Value, y: Value | float, dtype: str = "i32") -> Value:
    """1 where `x mode y` holds, else 0."""
    return b.elementwise("fcmp", x, y, dtype, holds=_HOLDS[mode])


def is_finite(b: Builder, x: Value) -> Value:
    return holds(b, "eq", b.elementwise("fsub", x, x), 0.0)


def is_regular(b: Builder, x: Value) -> Value:
    """1 where `x` is finite and not zero."""
    return holds(b, "eq", b.elementwise("fdiv", x, x), 1.0)


def choose(b: Builder, where: Value, x: Value, y: Value | int) -> Value:
    """`x` where `where` is 1, and else `y`, which as a number gives bits."""
    other = as_bits(b, y) if isinstance(y, Value) else y
    return as_float(b, integers.select(b, where, as_bits(b, x), other), x.dtype)


def change_sign(b: Builder, x: Value, *, negate: bool) -> Value:
    """Flips or clears the sign bit, of NaN too."""
    bits, sign = as_bits(b, x), 1 << 8 * item_bytes(x.dtype) - 1
    changed = b.elementwise("xor", bits, -sign) if negate else b.elementwise("and", bits, sign - 1)
    return as_float(b, changed, x.dtype)


def unpack(b: Builder, bits: Value) -> tuple[Value, Value]:
    """The magnitude of a finite f32 as `significand * 2**exponent`, with a significand below 2**24."""
    size = b.elementwise("and", bits, ~SIGN)
    steps = b.elementwise("sub", b.elementwise("max", b.elementwise("shr", size, FRACTION_BITS), 1), 1)
    significand = b.elementwise("sub", size, b.elementwise("shl", steps, FRACTION_BITS))
    return significand, b.elementwise("add", steps, 1 - BIAS - FRACTION_BITS)


def with_sign(b: Builder, x: Value, bits: Value) -> Value:
    """The integer `x`, negated where the top bit of `bits` is set."""
    return b.elementwise("mul", x, b.elementwise("or", b.elementwise("shr", bits, 31), 1))


def power_of_two(b: Builder, exponent: Value) -> Value:
    """As f32, for exponents from -126 to 127."""
    return as_float(b, b.elementwise("shl", b.elementwise("add", exponent, BIAS), FRACTION_BITS))


def clamp(b: Builder, x: Value, low: int, high: int) -> Value:
    return b.elementwise("min", b.elementwise("max", x, low), high)
