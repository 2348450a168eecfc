"""Softmax, layer norm and GELU, as library kernels."""

import math
from functools import partial

import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library import tensor_forms as forms
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats import activations, norms
from tilewright.compiler.library.floats.elementwise import clamp
from tilewright.compiler.library.integers import cast, constant_like
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.compiler.library.quantized.softmax import softmax
from tilewright.golden.pto.tensor_fixed_point import (
    INVERSE_ROOTS,
    ROOT_STEPS,
    TERM_LIMIT,
    NormConstants,
    gelu_table,
)
from tilewright.isa.pto.ir import Op, Value

#: From here down the result is -0; clamping there spares -inf a product with 0.
_GELU_IS_ZERO = -16.0


def _softmax(e: Emitter, op: Op, operands: Operands) -> Value:
    if forms.on_floats(e, op):
        e.note("lowering", "library, in f32")
        return norms.softmax(e, operands["x"], op.attributes["axis"])
    e.note("lowering", "library, with a table of exponentials and a Newton reciprocal")
    order = sorted(range(len(operands["x"].shape)), key=lambda axis: axis == op.attributes["axis"])
    shares = softmax(
        e, forms.transposed(e, operands["x"], order), op.attributes["scale"], op.result.type.dtype
    )
    return forms.transposed(e, shares, np.argsort(order).tolist())


def _gelu(e: Emitter, op: Op, operands: Operands) -> Value:
    if forms.on_floats(e, op):
        e.note("lowering", "library, in f32")
        return activations.gelu(e, clamp(e, operands["a"], _GELU_IS_ZERO, math.inf))
    e.note("lowering", "library, as a table")
    result = op.result.type
    a = with_rank(e, operands["a"], len(result.shape) or 1)
    table = e.constant(gelu_table(op.attributes, a.dtype, result.dtype), "table")
    return e.reshape(e.emit("lookup", a.shape, result.dtype, {"a": a, "table": table}), result.shape)


def _layer_norm(e: Emitter, op: Op, operands: Operands) -> Value:
    """The steps for integers are those of `golden/pto/tensor_fixed_point.py`."""
    if forms.on_floats(e, op):
        e.note("lowering", "library, in f32")
        affine = operands.get("gamma"), operands.get("beta")
        return norms.layer_norm(e, operands["x"], *affine, op.attributes["epsilon"])
    e.note("lowering", "library, with integer moments and a Newton inverse square root")
    result, bounds = op.result.type, (-TERM_LIMIT, TERM_LIMIT)
    length = result.shape[-1]
    fixed = NormConstants.of(op.attributes, length)
    gamma = cast(e, with_rank(e, operands["gamma"], 2), "i32") if "gamma" in operands else None
    beta = None
    if "beta" in operands:
        beta = rescale(e, with_rank(e, operands["beta"], 2), *fixed.beta, "up", bounds=bounds)
    unit = _unit_rows(e, e.reshape(operands["x"], (result.elements // length, length)), fixed)
    total = rescale(e, rescale(e, unit, gamma, 15, "up") if gamma else unit, *fixed.gain, "up", bounds=bounds)
    total = e.elementwise("add", total, beta) if beta else total
    steps = rescale(e, total, 1, 8, "away", dtype=result.dtype, zero=op.attributes["out_zero"])
    return e.reshape(steps, result.shape)


def _unit_rows(e: Emitter, x: Value, fixed: NormConstants) -> Value:
    do, times = e.elementwise, partial(rescale, e, rounding="up")
    whole_mean = times(reduce(e, "pool_sum", x, [1], "i32"), fixed.reciprocal, 30)
    centred = do("sub", cast(e, x, "i32"), whole_mean)
    rest = reduce(e, "pool_sum", centred, [1])
    squares = reduce(e, "pool_sum", do("mul", centred, centred), [1])
    mean = do("mul", rest, fixed.reciprocal)
    half = do("shr", do("sub", do("clz", do("add", squares, fixed.epsilon_ceiling)), 2), 1)
    shift = do("shl", half, 1)
    spread = do("sub", do("shl", squares, shift), times(do("shl", rest, shift), mean, 30))
    epsilon_shift = rescale(e, shift, -1, zero=fixed.epsilon[1])
    spread = do("add", spread, do("round_shift", constant_like(e, spread, fixed.epsilon[0]), epsilon_shift))
    table = e.constant(INVERSE_ROOTS, "roots")
    root = e.emit("lookup", spread.shape, "i32", {"a": rescale(e, spread, 1, 22, dtype="u8"), "table": table})
    for _ in range(ROOT_STEPS):
        near_one = times(times(spread, root, 30), root, 27)
        root = times(root, do("sub", constant_like(e, root, 3 << 27), near_one), 28)
    fraction, widening = do("round_shift", mean, rescale(e, half, -1, zero=16)), do("add", half, 14)
    return times(do("sub", do("shl", centred, widening), fraction), root, 27)


RULES: dict[str, Rule] = {"softmax": _softmax, "layer_norm": _layer_norm, "gelu": _gelu}
