"""Pools and reductions."""

import math
from functools import partial

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization
from tilewright.compiler.library.quantized import pooling
from tilewright.compiler.library.quantized.scaling import Factor, clamp, to_factor
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.pto.ir import Value
from tilewright.isa.spec.expression import MAX_SHIFT


def average_pool_2d(node: Node) -> Value:
    rows, columns = window(node)
    node.same_type(QUANTIZED, 0)
    return pooling.average_pool(node.builder, node.value(0), rows, columns, node.activation_bounds())


def max_pool_2d(node: Node) -> Value:
    rows, columns = window(node)
    node.same_type(QUANTIZED, 0)
    largest = pooling.pool(node.builder, "pool_max", node.value(0), rows, columns)
    return clamp(node.builder, largest, node.activation_bounds())


def window(node: Node) -> tuple[Slide, Slide]:
    batch, height, width, channels = node.input(0, rank=4).shape
    rows, columns = node.slides((height, width), (node.option("filter_height"), node.option("filter_width")))
    node.produces((batch, rows.positions, columns.positions, channels))
    return rows, columns


def sum_or_mean(node: Node, *, mean: bool) -> Value:
    axes = reduced_axes(node)
    node.same_type(QUANTIZED, 0)
    x, source, target = node.value(0), quantization(node.input(0)), quantization(node.output)
    factor = to_factor(source.scale / target.scale)
    if mean:
        # The reference folds the division into the multiplier, and truncates it.
        count = math.prod(x.shape[axis] for axis in axes)
        extra = min(count.bit_length() - 1, MAX_SHIFT - factor.shift)
        factor = Factor((factor.multiplier << extra) // count, factor.shift + extra)
    return pooling.scaled_sum(node.builder, x, axes, source.zero, factor, target.zero)


def reduce_extreme(name: str, node: Node) -> Value:
    axes = reduced_axes(node)
    node.same_type((*QUANTIZED, "i32"), 0)
    x, result = node.input(0), node.output
    require((x.scales, x.zeros) == (result.scales, result.zeros), "it cannot change the quantisation")
    return pooling.reduce(node.builder, name, node.value(0), axes)


def reduced_axes(node: Node) -> set[int]:
    shape = node.input(0).shape
    axes = {resolve_axis(axis, len(shape)) for axis in node.integers(1, "axes")} if shape else set()
    if node.option("keep_dims"):
        node.produces([1 if axis in axes else size for axis, size in enumerate(shape)])
    else:
        node.produces([size for axis, size in enumerate(shape) if axis not in axes])
    return axes


def arg_extreme(node: Node, *, largest: bool) -> Value:
    axis, dtype = searched_axis(node), node.input(0).dtype
    supported(dtype in QUANTIZED, f"the accelerator has no form of it for {dtype}")
    return as_declared_index(
        node, pooling.position_of_extreme(node.builder, node.value(0), axis, largest=largest)
    )


def searched_axis(node: Node) -> int:
    x = node.input(0)
    axis = node.axis(1, len(x.shape))
    node.produces(x.shape[:axis] + x.shape[axis + 1 :])
    return axis


def as_declared_index(node: Node, index: Value) -> Value:
    if node.output.dtype != "i64":
        return index
    # An index is never negative, so its high half is zero.
    column = node.builder.reshape(index, (1, index.type.elements, 1))
    halves = node.builder.elementwise("and", column, node.builder.constant(np.array([[[-1, 0]]], np.int32)))
    return node.builder.emit("bitcast", node.shapes[0], "i64", {"x": halves})


LOWERINGS: dict[str, Lowering] = {
    "AVERAGE_POOL_2D": average_pool_2d,
    "MAX_POOL_2D": max_pool_2d,
    "MEAN": partial(sum_or_mean, mean=True),
    "SUM": partial(sum_or_mean, mean=False),
    "REDUCE_MAX": partial(reduce_extreme, "pool_max"),
    "REDUCE_MIN": partial(reduce_extreme, "pool_min"),
    "ARG_MAX": partial(arg_extreme, largest=True),
    "ARG_MIN": partial(arg_extreme, largest=False),
}
