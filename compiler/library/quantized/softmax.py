"""Softmax of 8-bit values in gemmlowp's fixed-point arithmetic. Qm has m integer bits and 31 - m others."""

import math

import numpy as np

from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.compiler.library.quantized.scaling import limits, rescale, to_factor
from tilewright.compiler.refusals import NotExact
from tilewright.golden.numerics import scale
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

_EXPONENT_FRACTION_BITS = 26
_SUM_INTEGER_BITS = 12
_NEWTON_STEPS = 3


def softmax(builder: Builder, x: Value, step: float, dtype: str) -> Value:
    """Softmax of `step * x` along the last axis. Probabilities from 0 to 1 span the whole of `dtype`."""
    last = [len(x.shape) - 1]
    table = builder.constant(exponential_table(step), "exponentials")
    # The difference wraps, but its low 8 bits still tell all 256 distances apart.
    distance = builder.elementwise("sub", reduce(builder, "pool_max", x, last), x)
    powers = builder.emit("lookup", x.shape, "i32", {"a": distance, "table": table})
    total = reduce(builder, "pool_sum", builder.elementwise("round_shift", powers, _SUM_INTEGER_BITS), last)

    headroom = builder.elementwise("sub", builder.elementwise("clz", total), 1)
    reciprocal = half_reciprocal(builder, builder.elementwise("shl", total, headroom))
    shift = rescale(builder, headroom, -1, zero=_SUM_INTEGER_BITS + 30 - 8 * item_bytes(dtype))
    shares = builder.elementwise("round_shift", _times(builder, powers, reciprocal), shift)
    return rescale(builder, shares, 1, dtype=dtype, zero=limits(dtype)[0])


def exponential_table(step: float) -> Array:
    """exp(-step * d) in Q0 for d from 0 to 255, and zero where the exponent leaves Q5."""
    real = min(step * 2**_EXPONENT_FRACTION_BITS, 2.0**31 - 1)
    if not real > 1:
        raise NotExact(f"its input step of {step:.3g} is too small")
    multiplier, shift = to_factor(real / 2**32)
    left = 63 - shift
    radius = (31 << _EXPONENT_FRACTION_BITS) >> left
    distances = np.arange(min(radius, 255) + 1)
    table = np.zeros(256, np.int32)
    table[distances] = _exponential(_product(-distances << left, multiplier))
    return table


def _exponential(exponent: Array) -> Array:
    """exp of Q5 numbers that are not positive: a polynomial for the last quarter, factors for the rest."""
    quarter = 1 << _EXPONENT_FRACTION_BITS - 2
    remainder = exponent % quarter - quarter
    x = (remainder << 5) + _fixed(1 / 8)
    square = _product(x, x)
    cube, fourth = _product(square, x), _product(square, square)
    tail = _product(scale(fourth, 1, 2, "away") + cube, _fixed(1 / 3)) + square
    centre = _fixed(math.exp(-1 / 8))
    result = centre + _product(x + scale(tail, 1, 1, "away"), centre)
    quarters = (remainder - exponent) // quarter
    for bit in range(7):
        result = np.where(quarters >> bit & 1, _product(result, _fixed(math.exp(-(2**bit) / 4))), result)
    return np.where(exponent == 0, 2**31 - 1, result)


def half_reciprocal(builder: Builder, d: Value) -> Value:
    """1 / (2 * d) in Q0 for a Q0 number d from 1/2 to 1, by Newton's method in Q2."""
    one = builder.constant(np.full((1,) * len(d.shape), _fixed(1, 2), np.int32), "one")
    estimate = builder.elementwise("add", _times(builder, d, _fixed(-32 / 17, 2)), _fixed(48 / 17, 2))
    for _ in range(_NEWTON_STEPS):
        error = builder.elementwise("sub", one, _times(builder, d, estimate))
        correction = builder.elementwise("shl", _times(builder, estimate, error), 2)
        estimate = builder.elementwise("add", estimate, correction)
    return rescale(builder, estimate, 2)


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(real * 2 ** (31 - integer_bits))


def _product(a: Array, b: Array | int) -> Array:
    return scale(a, b, 31, "up")


def _times(builder: Builder, a: Value, b: Value | int) -> Value:
    return rescale(builder, a, b, 31, "up")
