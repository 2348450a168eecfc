"""Python's `%` on floats, by long division of their significands."""

import numpy as np

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.exact.bits import (
    FRACTION_BITS,
    SIGN,
    as_bits,
    as_float,
    choose,
    holds,
    is_finite,
    power_of_two,
    resized,
    unpack,
)
from tilewright.compiler.library.exact.rounding import convert
from tilewright.compiler.library.integers import constant_like
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.isa.pto.ir import Value

#: Each step brings down 2**4 bits, whose quotient a float division gets right to within 1.
_LOG_STEP = 4
_STEP = 1 << _LOG_STEP
_NAN = int(np.float32("nan").view(np.int32))


def remainder(e: Emitter, x: Value, y: Value) -> Value:
    """It has the sign of `y`."""
    x_bits, y_bits = (as_bits(e, resized(e, each, "f32")) for each in (x, y))
    x_size, y_size = (as_float(e, e.elementwise("and", bits, ~SIGN)) for bits in (x_bits, y_bits))
    rest = choose(e, holds(e, "lt", x_size, y_size), x_size, _of_magnitudes(e, x_bits, y_bits))
    differs = e.elementwise("shr", e.elementwise("xor", x_bits, y_bits), 31)
    wraps = e.elementwise("and", differs, holds(e, "gt", rest, 0.0))
    rest = choose(e, wraps, e.elementwise("fsub", y_size, rest), rest)
    signed = as_float(e, e.elementwise("or", as_bits(e, rest), e.elementwise("and", y_bits, SIGN)))
    is_defined = e.elementwise("and", is_finite(e, x), holds(e, "apart", y, 0.0))
    return resized(e, choose(e, is_defined, signed, _NAN), x.dtype)


def _of_magnitudes(e: Emitter, x_bits: Value, y_bits: Value) -> Value:
    """Exact, where `x` is at least as large as `y`. It takes as many steps as the widest gap needs."""
    (dividend, x_exponent), (divisor, y_exponent) = unpack(e, x_bits), unpack(e, y_bits)
    wide_divisor = convert(e, divisor, "f32")

    def reduced(rest: Value, factor: Value) -> Value:
        """`rest * factor` modulo the divisor, of either sign. What wraps in the two products cancels."""
        ratio = e.elementwise("fdiv", convert(e, rest, "f32"), wide_divisor)
        quotient = convert(e, e.elementwise("fmul", ratio, convert(e, factor, "f32")), "i32")
        return e.elementwise(
            "sub", e.elementwise("mul", rest, factor), e.elementwise("mul", quotient, divisor)
        )

    one, gaps = (
        constant_like(e, divisor, 1),
        e.elementwise("max", e.elementwise("sub", x_exponent, y_exponent), 0),
    )
    widest = reduce(e, "pool_max", e.reshape(gaps, (gaps.type.elements,)), [0])
    steps = e.as_scalar(e.elementwise("shr", e.elementwise("add", widest, _STEP - 1), _LOG_STEP))
    rest, left = e.copy(reduced(dividend, one)), e.copy(gaps)
    with e.loop(steps):
        shift = e.elementwise("min", left, _STEP)
        e.write(reduced(rest, e.elementwise("shl", one, shift)), rest)
        e.write(e.elementwise("sub", left, shift), left)
    e.settle(left)
    rest = e.elementwise("add", e.settle(rest), e.elementwise("and", e.elementwise("shr", rest, 31), divisor))
    # In two factors, as the last place of `y` may itself be subnormal.
    fraction = e.elementwise("fmul", convert(e, rest, "f32"), 2.0**-FRACTION_BITS)
    return e.elementwise("fmul", fraction, power_of_two(e, e.elementwise("add", y_exponent, FRACTION_BITS)))
