"""Activations as chains of element-wise primitives, which can share a product's stage."""

import math

from tilewright.compiler.library.floats.elementwise import apply, cast, clamp, reinterpret
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

_TANH_FACTOR, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715
#: They add up to pi. The first two have so few bits that their multiples are exact.
_PI_PARTS = 3.140625, 0.0009670257568359375, math.pi - 3.140625 - 0.0009670257568359375


def sigmoid(builder: Builder, x: Value, dtype: str = "") -> Value:
    divisor = _one_plus_exp(builder, apply(builder, "fmul", x, -1.0, "f32"))
    return apply(builder, "frecip", divisor, None, dtype or x.dtype)


def gelu(builder: Builder, x: Value, dtype: str = "", tanh: bool = False) -> Value:
    if tanh:
        # (1 + tanh(u)) / 2 is the sigmoid of 2u, which takes a pass less and does not cancel.
        cubic = apply(builder, "fmul", apply(builder, "fmul", x, x, "f32"), -2 * _TANH_FACTOR * _TANH_CUBIC)
        exponent = apply(builder, "fmul", apply(builder, "fadd", cubic, -2 * _TANH_FACTOR), x)
        return apply(builder, "fdiv", x, _one_plus_exp(builder, exponent), dtype)
    erf = apply(builder, "ferf", apply(builder, "fmul", x, math.sqrt(0.5), "f32"))
    return apply(builder, "fmul", x, apply(builder, "fmul", apply(builder, "fadd", erf, 1.0), 0.5), dtype)


def leaky_relu(builder: Builder, x: Value, slope: Value | float, dtype: str) -> Value:
    if isinstance(slope, float) and 0 < slope <= 1:
        return apply(builder, "fmax", x, apply(builder, "fmul", x, slope, "f32"), dtype)
    below = apply(builder, "fmul", clamp(builder, x, -math.inf, 0.0), slope, "f32")
    return apply(builder, "fadd", clamp(builder, x, 0.0, math.inf), below, dtype)


def elu(builder: Builder, x: Value, dtype: str, alpha: float = 1.0, rate: float = 1.0) -> Value:
    """`x` above zero, and `alpha * (exp(rate * x) - 1)` below."""
    # exp(x) - 1 is 2t / (1 - t) for t = tanh(x / 2), which does not cancel near 0.
    t = apply(builder, "ftanh", apply(builder, "fmul", clamp(builder, x, -math.inf, 0.0), 0.5 * rate, "f32"))
    below = apply(builder, "fdiv", apply(builder, "fmul", t, -2 * alpha), apply(builder, "fsub", t, 1.0))
    return apply(builder, "fadd", clamp(builder, x, 0.0, math.inf), below, dtype)


def hard_sigmoid(builder: Builder, x: Value, dtype: str, slope: float = 1 / 6, offset: float = 0.5) -> Value:
    line = apply(builder, "fadd", apply(builder, "fmul", x, slope, "f32"), offset)
    return clamp(builder, line, 0.0, 1.0, dtype)


def hard_swish(builder: Builder, x: Value, dtype: str) -> Value:
    return apply(builder, "fmul", x, hard_sigmoid(builder, x, "f32"), dtype)


def _one_plus_exp(builder: Builder, x: Value) -> Value:
    return apply(builder, "fadd", apply(builder, "fexp", x), 1.0)


def sine(builder: Builder, x: Value, dtype: str, *, cosine: bool = False) -> Value:
    """A polynomial of the distance from the nearest zero. It has f32's precision up to about 10,000."""
    turns = apply(builder, "fadd", apply(builder, "fmul", x, 1 / math.pi, "f32"), 0.5 * cosine)
    whole = cast(builder, turns, "i32", "rne", sat=True)
    zero = apply(builder, "fsub", cast(builder, whole, "f32"), 0.5 * cosine)
    for part in _PI_PARTS:
        x = apply(builder, "fsub", x, apply(builder, "fmul", zero, part), "f32")
    square = apply(builder, "fmul", x, x)
    series = apply(builder, "fmul", square, -1 / math.factorial(11))
    for power in range(9, 1, -2):
        term = (-1) ** (power // 2) / math.factorial(power)
        series = apply(builder, "fmul", apply(builder, "fadd", series, term), square)
    result = reinterpret(builder, apply(builder, "fadd", apply(builder, "fmul", series, x), x), "i32")
    # The sign changes with each half turn.
    signed = builder.elementwise("xor", result, builder.elementwise("shl", whole, 31))
    return cast(builder, reinterpret(builder, signed, "f32"), dtype)
