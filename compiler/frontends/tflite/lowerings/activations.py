"""Activation functions."""

import math
from functools import partial

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_operands, quantized_product
from tilewright.compiler.frontends.tflite.lowerings.functions import operand
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization, quantized_bounds
from tilewright.compiler.library.quantized import tables, wide_tables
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
    x = operand(node, QUANTIZED)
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
    x = operand(node, QUANTIZED)
    source, target = quantization(node.input(0)), quantization(node.output)
    positive, negative = _slope(node), _slope(node, node.option("alpha"))

    def function(q: Array) -> Array:
        q = q - source.zero
        return np.where(q >= 0, scale(q, *positive, "double"), scale(q, *negative, "double")) + target.zero

    if x.dtype != "i16":
        return tables.tabulate(node.builder, x, function)
    b, every = node.builder, np.arange(-(1 << 15), 1 << 15)
    if np.array_equal(
        function(every), np.maximum(*(scale(every, *each, "double") for each in (positive, negative)))
    ):
        above, below = (rescale(b, x, *each, "double", dtype="i16") for each in (positive, negative))
        return b.elementwise("max", above, below)
    # Each side is zero where the other applies.
    sides = (("max", positive), ("min", negative))
    above, below = (
        rescale(b, b.elementwise(name, x, 0), *each, "double", dtype="i16") for name, each in sides
    )
    return b.elementwise("add", above, below)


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
    x = operand(node, _BYTES)
    function = hard_swish_function(quantization(node.input(0)), quantization(node.output))
    return tables.tabulate(node.builder, x, function)


def softmax(node: Node) -> Value:
    x, result = node.input(0), node.output
    require(x.shape, "its input has no axis")
    node.produces(x.shape)
    if x.dtype == "i16":
        supported(x.shape[-1] < 1 << 16, f"a sum of {x.shape[-1]} powers could overflow 32 bits")
        step = float(np.float32(node.option("beta")) * np.float32(quantization(x).scale))
        return wide_tables.softmax(node.builder, operand(node, ("i16",)), step)
    usable = (x.dtype, result.dtype) in (("i8", "i8"), ("u8", "u8"), ("i8", "i16"))
    supported(usable, f"the accelerator has no form of it from {x.dtype} to {result.dtype}")
    supported(x.shape[-1] <= _MAX_SOFTMAX_LENGTH, f"a sum of {x.shape[-1]} powers could overflow 32 bits")
    (low, high), target = limits(result.dtype), quantization(result)
    spans_type = target.zero == low and math.isclose(target.scale * (high - low + 1), 1, rel_tol=1e-3)
    supported(spans_type, "its output's quantisation does not span 0 to 1")
    step = node.option("beta") * quantization(x).scale
    return softmax_recipe(node.builder, node.value(0), step, result.dtype)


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
    "SOFTMAX": softmax,
}
