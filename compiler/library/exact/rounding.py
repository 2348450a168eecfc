"""Rounds floats and wide intermediate results, in every mode."""

import ml_dtypes

from tilewright.compiler.library.exact.bits import BIAS, FRACTION_BITS, INFINITY, SIGN, as_float, clamp
from tilewright.compiler.library.integers import cast, negate, nonzero
from tilewright.isa.dtypes import DTYPES, FLOATS
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

#: A normalised significand has this many bits, so that it is a positive i32.
WIDE_BITS = 31
#: Two more than an f32 has: one for a half, and one that is set if anything lay below it.
_KEPT_BITS = FRACTION_BITS + 3


def convert(b: Builder, x: Value, dtype: str, rmode: str = "rne", *, saturate: bool = False) -> Value:
    """TCVT, where either type or both are floats."""
    if dtype not in FLOATS:
        return b.elementwise("ftoi", x, dtype=dtype, rmode=rmode, sat=saturate)
    if x.dtype not in FLOATS:
        x = b.elementwise("itof", x, dtype=dtype, rmode=rmode)
    if saturate:
        largest = float(ml_dtypes.finfo(DTYPES[dtype]).max)
        return b.elementwise("fcvt", x, dtype=dtype, rmode=rmode, low=-largest, high=largest)
    return x if x.dtype == dtype else b.elementwise("fcvt", x, dtype=dtype, rmode=rmode)


def normalise(b: Builder, significand: Value, exponent: Value) -> tuple[Value, Value]:
    """The same number with `WIDE_BITS` bits, unless it is zero. The significand is unsigned, up to 2**31."""
    zeros = b.elementwise("clz", significand)
    top = b.elementwise("and", b.elementwise("shr", b.elementwise("shl", significand, zeros), 1), ~SIGN)
    return top, b.elementwise("add", b.elementwise("sub", exponent, zeros), 1)


def pack(b: Builder, signs: Value, significand: Value, exponent: Value, dtype: str, rmode: str) -> Value:
    """The float `significand * 2**exponent`, with the top bit of `signs` as its sign.

    The significand is not negative. If it stands for a longer one, it is odd, and has at least 26 bits.
    """
    if dtype != "f32":
        # Rounded to odd with two bits or more to spare, a number can be rounded again without harm.
        return convert(b, pack(b, signs, significand, exponent, "f32", "rto"), dtype, rmode)
    top, exponent = normalise(b, significand, exponent)
    # The exponent field, less the 1 that the leading bit adds. It is negative for a subnormal.
    field = b.elementwise("add", exponent, WIDE_BITS + BIAS - 2)
    spare = WIDE_BITS - _KEPT_BITS
    dropped = clamp(b, negate(b, b.elementwise("sub", field, spare)), spare, WIDE_BITS)
    kept = b.elementwise("shr", top, dropped)
    lost = b.elementwise("xor", top, b.elementwise("shl", kept, dropped))
    quarters = b.elementwise("or", kept, b.elementwise("min", lost, 1))
    negative = b.elementwise("and", b.elementwise("shr", signs, 31), 1)
    rounded = b.elementwise("shr", b.elementwise("add", quarters, _nudge(b, quarters, negative, rmode)), 2)
    size = b.elementwise("add", b.elementwise("shl", clamp(b, field, 0, 2 * BIAS), FRACTION_BITS), rounded)
    size = cast(b, b.elementwise("min", cast(b, size, "u32"), _end(b, negative, rmode)), "i32")
    size = b.elementwise("mul", size, nonzero(b, top, "i32"))
    return as_float(b, b.elementwise("or", size, b.elementwise("and", signs, SIGN)))


def _nudge(b: Builder, quarters: Value, negative: Value, rmode: str) -> Value | int:
    """What to add to a magnitude, in quarters of its last place, before those are cut off."""
    if rmode in ("rtz", "rna"):
        return 2 * (rmode == "rna")
    flag = b.elementwise("and", b.elementwise("shr", quarters, 2), 1) if rmode in ("rne", "rto") else negative
    clear, is_set = {"rne": (1, 2), "rto": (3, 0), "rtm": (0, 3), "rtp": (3, 0), "rhb": (2, 1)}[rmode]
    return b.elementwise("add", b.elementwise("mul", flag, is_set - clear), clear)


def _end(b: Builder, negative: Value, rmode: str) -> Value | int:
    """The bits of a magnitude that overflows: infinity, unless the mode never rounds that way."""
    if rmode not in ("rtm", "rtp"):
        return INFINITY - (rmode in ("rtz", "rto"))
    reaches = negative if rmode == "rtm" else b.elementwise("xor", negative, 1)
    return b.elementwise("add", cast(b, reaches, "u32"), INFINITY - 1)
