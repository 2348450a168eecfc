"""Softmax and layer norm."""

import math
from collections.abc import Collection

import numpy as np

from tilewright.compiler.library.floats.elementwise import apply, cast, constant
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

_EQUAL = 2


def softmax(builder: Builder, x: Value, axis: int, dtype: str = "") -> Value:
    powers = apply(builder, "fexp", apply(builder, "fsub", x, reduce(builder, "max", x, [axis]), "f32"))
    return apply(builder, "fdiv", powers, reduce(builder, "sum", powers, [axis]), dtype or x.dtype)


def log_softmax(builder: Builder, x: Value, axis: int, dtype: str = "") -> Value:
    shifted = apply(builder, "fsub", x, reduce(builder, "max", x, [axis]), "f32")
    # One peak's 1 is kept out of the sum, which would lose tiny terms beside it.
    peaks = cast(builder, apply(builder, "fcmp", shifted, 0.0, "u8", holds=_EQUAL), "f32")
    lesser = reduce(builder, "sum", apply(builder, "fsub", apply(builder, "fexp", shifted), peaks), [axis])
    ties = apply(builder, "fsub", reduce(builder, "sum", peaks, [axis]), 1.0)
    logarithm = _log_one_plus(builder, apply(builder, "fadd", ties, lesser))
    return apply(builder, "fsub", shifted, logarithm, dtype or x.dtype)


def _log_one_plus(builder: Builder, x: Value) -> Value:
    total = apply(builder, "fadd", x, 1.0)
    lost = apply(builder, "fsub", x, apply(builder, "fsub", total, 1.0))
    return apply(builder, "fadd", apply(builder, "fdiv", lost, total), apply(builder, "flog", total))


def moments(builder: Builder, x: Value, epsilon: float, axes: int = 1) -> tuple[Value, Value]:
    """The mean and `1 / sqrt(variance + epsilon)` over the last `axes` axes, which stay with size 1."""
    length, shape = math.prod(x.shape[-axes:]), (*x.shape[:-axes], *[1] * axes)
    rows = builder.reshape(x, (1, x.type.elements // length, length))
    if x.dtype == "f32":
        mean = reduce(builder, "mean", rows, [2])
    else:
        mean = apply(builder, "fdiv", row_sums(builder, rows), float(length))
    centred = apply(builder, "fsub", rows, mean, "f32")
    variance = reduce(builder, "mean", apply(builder, "fmul", centred, centred), [2])
    inverse = apply(builder, "frsqrt", apply(builder, "fadd", variance, float(epsilon)))
    return builder.reshape(mean, shape), builder.reshape(inverse, shape)


def inverse_rms(builder: Builder, x: Value, axes: Collection[int], epsilon: float) -> Value:
    mean = reduce(builder, "mean", apply(builder, "fmul", x, x, "f32"), axes)
    return apply(builder, "frsqrt", apply(builder, "fadd", mean, epsilon))


def layer_norm(
    builder: Builder,
    x: Value,
    gamma: Value | None,
    beta: Value | None,
    epsilon: float,
    dtype: str = "",
    axes: int = 1,
    *,
    centred: bool = True,
) -> Value:
    """RMS norm, unless `centred`."""
    mean, inverse = (
        moments(builder, x, epsilon, axes)
        if centred
        else (None, inverse_rms(builder, x, range(-axes, 0), epsilon))
    )
    steps = [("fsub", mean), ("fmul", inverse), ("fmul", gamma), ("fadd", beta)]
    # Subtracting the mean again is cheaper than keeping the f32 differences beside their squares.
    *early, last = [(name, operand) for name, operand in steps if operand]
    result = x
    for name, operand in early:
        result = apply(builder, name, result, operand, "f32")
    return apply(builder, last[0], result, last[1], dtype or x.dtype)


def row_sums(builder: Builder, x: Value) -> Value:
    """The f32 sums of a 16-bit BxMxK along K, as a product with ones: the array needs no widening pass."""
    batch, rows, length = x.shape
    operands = {
        "x": builder.reshape(x, (1, batch * rows, length)),
        "w": constant(builder, np.ones((1, length, 1)), x.dtype),
    }
    return builder.reshape(builder.emit("fmatmul", (1, batch * rows, 1), "f32", operands), (batch, rows, 1))
