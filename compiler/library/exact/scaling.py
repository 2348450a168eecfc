"""Products with a constant that are rounded only once."""

import math

from tilewright.compiler.library import integers
from tilewright.compiler.library.exact.bits import (
    SIGN,
    as_bits,
    choose,
    clamp,
    is_finite,
    power_of_two,
    unpack,
    with_sign,
)
from tilewright.compiler.library.exact.rounding import convert, normalise, pack
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

#: The bits of an f32's significand, and of the lower part of a product of two.
PART_BITS = 24
#: A quantised byte, with two bits below its point, is known modulo this.
_PERIOD = 1 << 10
#: Beyond any byte, and small enough for an f32 to hold its quarters.
_FAR = 2.0**16


def product_parts(b: Builder, x: Value, y: Value | int) -> tuple[Value, Value]:
    """The exact product of two i32, as `high * 2**PART_BITS + low`. `low` is not negative."""
    return rescale(b, x, y, PART_BITS), b.elementwise("and", b.elementwise("mul", x, y), (1 << PART_BITS) - 1)


def times(b: Builder, x: Value, factor: float, dtype: str, rmode: str) -> Value:
    """The f32 or i32 `x` times `factor`, which an f32 holds, as a float of `dtype`."""
    if factor == 1:
        return convert(b, x, dtype, rmode)
    if not factor:
        return b.elementwise("fmul", convert(b, x, "f32"), factor, dtype)
    if (x.dtype, dtype, rmode) == ("f32", "f32", "rne"):
        return b.elementwise("fmul", x, factor)
    if x.dtype == "i32":
        bits, parts = x, (integers.magnitude(b, x), integers.constant_like(b, x, 0))
    else:
        parts = unpack(b, bits := as_bits(b, x))
    (top, exponent), (multiplier, scale) = normalise(b, *parts), _split(abs(factor))
    high, low = product_parts(b, top, multiplier)
    significand = b.elementwise("or", high, b.elementwise("min", low, 1))
    signs = b.elementwise("xor", bits, SIGN) if factor < 0 else bits
    product = pack(b, signs, significand, b.elementwise("add", exponent, scale + PART_BITS), dtype, rmode)
    if x.dtype == "i32":
        return product
    return choose(b, is_finite(b, x), product, b.elementwise("fmul", x, factor, dtype))


def quantise(b: Builder, x: Value, factor: float, zero: int, dtype: str, rmode: str, *, sat: bool) -> Value:
    """`x * factor + zero` as a byte, from an f32 and a positive factor."""
    quarters = _wrapped_quarters(b, x, factor)
    # A rough product says which period the quarters belong to; any will do that is far out on the right side.
    rough = b.elementwise("fcvt", b.elementwise("fmul", x, factor), low=-_FAR, high=_FAR)
    start = b.elementwise("sub", b.elementwise("shl", convert(b, rough, "i32"), 2), _PERIOD // 2)
    within = b.elementwise("and", b.elementwise("sub", quarters, start), _PERIOD - 1)
    total = b.elementwise("add", b.elementwise("add", start, within), 4 * zero)
    near = b.elementwise("fmul", convert(b, total, "f32"), 0.25)
    return convert(b, choose(b, is_finite(b, x), near, x), dtype, rmode, saturate=sat)


def _wrapped_quarters(b: Builder, x: Value, factor: float) -> Value:
    """The floor of `4 * x * factor` modulo `_PERIOD`, made odd if it is inexact."""
    bits, (multiplier, scale) = as_bits(b, x), _split(factor)
    significand, exponent = unpack(b, bits)
    # Past these exponents the product is below a quarter, or a multiple of the period.
    exponent = clamp(b, b.elementwise("add", exponent, scale + 2), -2 * PART_BITS, _PERIOD.bit_length())
    unit, floors, inexact = power_of_two(b, exponent), [], []
    high, low = (
        convert(b, part, "f32") for part in product_parts(b, with_sign(b, significand, bits), multiplier)
    )
    # `low` is less than one unit of `high`, so the floor of their sum is the sum of their floors.
    for part in (b.elementwise("fmul", high, 2.0**PART_BITS), low):
        scaled = b.elementwise("fmul", part, unit)
        floors.append(convert(b, scaled, "i32", "rtm"))
        inexact.append(b.elementwise("sub", convert(b, scaled, "i32", "rtp"), floors[-1]))
    return b.elementwise(
        "or", b.elementwise("add", floors[0], floors[1]), b.elementwise("or", inexact[0], inexact[1])
    )


def _split(factor: float) -> tuple[int, int]:
    """A multiplier of exactly `PART_BITS` bits, and its exponent."""
    fraction, exponent = math.frexp(factor)
    return int(fraction * 2**PART_BITS), exponent - PART_BITS
