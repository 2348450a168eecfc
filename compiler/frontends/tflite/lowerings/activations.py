"""Activation functions."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_operands, quantized_product
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization, quantized_bounds
from tilewright.compiler.library.quantized import tables
from tilewright.compiler.library.quantized.hard_swish import hard_swish_function
from tilewright.compiler.library.quantized.scaling import Factor, clamp, limits, reach, rescale, to_factor
from tilewright.compiler.library.quantized.softmax import softmax as softmax_recipe
from tilewright.compiler.refusals import require, supported
from tilewright.golden.numerics import scale
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value

_BYTES = ("i8", "u8")
# One side of a rectifier beyond this saturates an 8-bit result whatever its zero point.
_SIDE_LIMIT = 256
_MAX_SOFTMAX_LENGTH = 4095


def relu(low: float, high: float, node: Node) -> Value:
    x = _operand(node, QUANTIZED)
    source, target = quantization(node.input(0)), quantization(node.output)
    bounds = quantized_bounds(node.output, low, high)
    if source == target:
        return clamp(node.builder, x, bounds)
    return rescale(
        node.builder,
        x,
        *_slope(node),
        "double",
        dtype=x.dtype,
        a_zero=source.zero,
        zero=target.zero,
        bounds=bounds,
    )


def leaky_relu(node: Node) -> Value:
    x = _operand(node, _BYTES)
    source, target = quantization(node.input(0)), quantization(node.output)
    positive, negative = _slope(node), _slope(node, node.option("alpha"))

    def function(q: Array) -> Array:
        q = q - source.zero
        return np.where(q >= 0, scale(q, *positive, "double"), scale(q, *negative, "double")) + target.zero

    return tables.tabulate(node.builder, x, function)


def prelu(node: Node) -> Value:
    builder, (x, alpha) = node.builder, broadcast_operands(node)
    dtype = node.same_type(_BYTES, 0, 1)
    source, target = quantization(node.input(0)), quantization(node.output)
    # Each side is zero where the other applies, so that their sum selects.
    above = rescale(
        builder, x, *_slope(node), "double", dtype="i16", a_zero=source.zero, bounds=(0, _SIDE_LIMIT)
    )
    negative_part = builder.elementwise("min", x, source.zero)
    below = quantized_product(node, negative_part, alpha, "i16", 0, (-_SIDE_LIMIT, _SIDE_LIMIT))
    return rescale(builder, builder.elementwise("add", above, below), 1, dtype=dtype, zero=target.zero)


def hard_swish(node: Node) -> Value:
    x = _operand(node, _BYTES)
    function = hard_swish_function(quantization(node.input(0)), quantization(node.output))
    return tables.tabulate(node.builder, x, function)


def real_function(function: Callable[[Array], Array], node: Node) -> Value:
    x = _operand(node, _BYTES)
    source, target = quantization(node.input(0)), quantization(node.output)
    supported(target.scale > 2**-30, "its output scale is too fine")
    return tables.tabulate(node.builder, x, tables.through_float(function, source, target))


def softmax(node: Node) -> Value:
    x, result = node.input(0), node.output
    require(x.shape, "its input has no axis")
    node.produces(x.shape)
    usable = (x.dtype, result.dtype) in (("i8", "i8"), ("u8", "u8"), ("i8", "i16"))
    supported(usable, f"the accelerator has no form of it from {x.dtype} to {result.dtype}")
    supported(x.shape[-1] <= _MAX_SOFTMAX_LENGTH, f"a sum of {x.shape[-1]} powers could overflow 32 bits")
    (low, high), target = limits(result.dtype), quantization(result)
    spans_type = target.zero == low and math.isclose(target.scale * (high - low + 1), 1, rel_tol=1e-3)
    supported(spans_type, "its output's quantisation does not span 0 to 1")
    step = node.option("beta") * quantization(x).scale
    return softmax_recipe(node.builder, node.value(0), step, result.dtype)


def _operand(node: Node, types: tuple[str, ...]) -> Value:
    node.produces(node.input(0).shape)
    node.same_type(types, 0)
    return node.value(0)


def _slope(node: Node, slope: float = 1.0) -> Factor:
    source, target = quantization(node.input(0)), quantization(node.output)
    real = source.scale * slope / target.scale
    return to_factor(real, reach(node.output.dtype, source.zero))


LOWERINGS: dict[str, Lowering] = {
    "RELU": partial(relu, 0, math.inf),
    "RELU6": partial(relu, 0, 6),
    "RELU_N1_TO_1": partial(relu, -1, 1),
    "RELU_0_TO_1": partial(relu, 0, 1),
    "LEAKY_RELU": leaky_relu,
    "PRELU": prelu,
    "HARD_SWISH": hard_swish,
    "LOGISTIC": partial(real_function, tables.logistic),
    "TANH": partial(real_function, tables.tanh),
    "SOFTMAX": softmax,
}
