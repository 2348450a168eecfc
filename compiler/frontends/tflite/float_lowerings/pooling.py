"""Pools and reductions of floats."""

from functools import partial

import numpy as np

from tilewright.compiler.frontends.tflite.float_node import FloatLowering, FloatNode
from tilewright.compiler.frontends.tflite.lowerings.pooling import (
    as_declared_index,
    reduced_axes,
    searched_axis,
    window,
)
from tilewright.compiler.library.floats import pools
from tilewright.compiler.library.floats.elementwise import EQUAL, apply, clamp, constant
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import pooling
from tilewright.isa.pto.ir import Value


def average_pool_2d(node: FloatNode) -> Value:
    rows, columns = window(node)
    means = pools.average_pool(node.builder, node.real(0), rows, columns, node.result)
    return clamp(node.builder, means, *node.activation_range())


def max_pool_2d(node: FloatNode) -> Value:
    rows, columns = window(node)
    largest = pools.max_pool(node.builder, node.real(0), rows, columns)
    return clamp(node.builder, largest, *node.activation_range())


def reduction(kind: str, node: FloatNode) -> Value:
    axes = reduced_axes(node)
    return reduce(node.builder, kind, node.real(0), axes, node.result)


def arg_extreme(kind: str, node: FloatNode) -> Value:
    builder, axis, x = node.builder, searched_axis(node), node.real(0)
    last = x.shape[axis] - 1
    is_extreme = apply(builder, "fcmp", x, reduce(builder, kind, x, [axis]), "i32", holds=EQUAL)
    # Counted back from the last, so that the first extreme has the least key and all others have 0.
    shape = [size if at == axis else 1 for at, size in enumerate(x.shape)]
    keys = apply(builder, "mul", is_extreme, constant(builder, np.arange(-last, 1).reshape(shape), "i32"))
    first = pooling.reduce(builder, "pool_min", keys, [axis])
    return as_declared_index(node, builder.elementwise("add", first, last))


LOWERINGS: dict[str, FloatLowering] = {
    "AVERAGE_POOL_2D": average_pool_2d,
    "MAX_POOL_2D": max_pool_2d,
    "MEAN": partial(reduction, "mean"),
    "SUM": partial(reduction, "sum"),
    "REDUCE_MAX": partial(reduction, "max"),
    "REDUCE_MIN": partial(reduction, "min"),
    "REDUCE_PROD": partial(reduction, "prod"),
    "ARG_MAX": partial(arg_extreme, "max"),
    "ARG_MIN": partial(arg_extreme, "min"),
}
