"""Fully connected layers and batched matrix products."""

import math
from dataclasses import replace

from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_shape
from tilewright.compiler.frontends.tflite.lowerings.weighted import Weighted, weighted
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization
from tilewright.compiler.library.quantized import layout, real_scaling
from tilewright.compiler.library.quantized.matrix import Arithmetic, matmul
from tilewright.compiler.library.quantized.scaling import Factor, limits, reach, to_factor
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value


def fully_connected(node: Node) -> Value:
    x, w = dense_operands(node)
    layer = weighted(node, 0, 1, 2, channel_axis=0)
    per_channel = len(node.input(1).scales) > 1
    supported(not (per_channel and layer.arithmetic.w_zero), "its per-channel weights have a zero point")
    return _scaled_in_double_precision(node, x, w, layer)


def dense_operands(node: Node) -> tuple[Value, Value]:
    """As 1xMxK and 1xKxN."""
    builder, shape = node.builder, node.input(0).shape
    supported(not node.option("weights_format"), "its weights are shuffled")
    channels, depth = node.input(1, rank=2).shape
    keeps_axes = node.option("keep_num_dims")
    fits = depth and math.prod(shape) % depth == 0 and (not keeps_axes or shape[-1:] == (depth,))
    require(fits, f"weights {[channels, depth]} do not fit the input {list(shape)}")
    rows = math.prod(shape) // depth
    node.produces((*shape[:-1], channels) if keeps_axes else (rows, channels))
    node.macs = rows * depth * channels
    x = builder.reshape(node.value(0), (1, rows, depth))
    w = layout.with_rank(builder, layout.transpose(builder, node.value(1), (1, 0)), 3)
    return x, w


def _scaled_in_double_precision(node: Node, x: Value, w: Value, layer: Weighted) -> Value:
    plain = layer.arithmetic
    steps = max(plain.bounds[1] - plain.zero, plain.zero - plain.bounds[0])
    largest: dict[float, int] = {}
    for real, bound in zip(layer.reals, layer.largest, strict=True):
        largest[real] = max(bound, largest.get(real, 0))
    stairs = {real: real_scaling.staircase(real, bound, steps) for real, bound in largest.items()}
    narrow = {real: real_scaling.narrow_factor(stair) for real, stair in stairs.items()}
    factors: list[Factor] = [factor for real in layer.reals if (factor := narrow[real])]
    if len(factors) == len(layer.reals):
        return matmul(node.builder, x, w, replace(plain, factors=factors, rounding="away"))
    sums = matmul(node.builder, x, w, Arithmetic(plain.x_zero, plain.w_zero, plain.bias))
    channels = [stairs[real] for real in layer.reals]
    return real_scaling.wide_rescale(node.builder, sums, channels, plain.dtype, plain.zero, plain.bounds)


def batch_matmul(node: Node) -> Value:
    x, w = batched_operands(node)
    dtype = node.same_type(("i8",), 0, 1)
    a, b, target = quantization(node.input(0)), quantization(node.input(1)), quantization(node.output)
    real = a.scale * b.scale / target.scale
    factor = to_factor(real, w.shape[1] * reach(dtype, a.zero) * reach(dtype, b.zero))
    arithmetic = Arithmetic(a.zero, b.zero, None, [factor], "double", target.zero, limits(dtype), dtype)
    return matmul(node.builder, x, w, arithmetic)


def batched_operands(node: Node) -> tuple[Value, Value]:
    """As BxMxK and BxKxN, where either B may be 1."""
    builder = node.builder
    require(min(len(node.input(index).shape) for index in (0, 1)) >= 2, "an input has fewer than two axes")
    x, w = _matrices(node, 0, "adj_x"), _matrices(node, 1, "adj_y")
    (rows, depth), channels = x.shape[-2:], w.shape[-1]
    require(depth == w.shape[-2], f"it multiplies {list(x.shape)} by {list(w.shape)}")
    batch = broadcast_shape(x.shape[:-2], w.shape[:-2])
    node.produces((*batch, rows, channels))
    node.macs = math.prod(batch) * rows * depth * channels

    x, w = layout.stacked(builder, x, batch), layout.stacked(builder, w, batch)
    if w.shape[0] == 1:  # One tall product loads the weights once.
        x = builder.reshape(x, (1, x.shape[0] * rows, depth))
    return x, w


def _matrices(node: Node, index: int, adjoint: str) -> Value:
    value = node.value(index)
    *batch, rows, columns = range(len(value.shape))
    return layout.transpose(node.builder, value, (*batch, columns, rows)) if node.option(adjoint) else value


LOWERINGS: dict[str, Lowering] = {"FULLY_CONNECTED": fully_connected, "BATCH_MATMUL": batch_matmul}
