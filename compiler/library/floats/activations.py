"""Activations as chains of element-wise primitives, which can share a product's stage."""

import math

from tilewright.compiler.library.floats.elementwise import apply
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

_TANH_FACTOR, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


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


def _one_plus_exp(builder: Builder, x: Value) -> Value:
    return apply(builder, "fadd", apply(builder, "fexp", x), 1.0)
