"""Operators that rearrange axes, and the arithmetic on shapes that is done while importing."""

import math

import numpy as np

from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_operands
from tilewright.compiler.frontends.tflite.lowerings.pooling import reduced_axes
from tilewright.compiler.frontends.tflite.node import Lowering, Node
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import require, resolve_axis
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import Value

_INDEX_TYPES = ("i32", "i64")


def reshape(node: Node) -> Value:
    elements = math.prod(node.input(0).shape)
    if node.has(1) and len(node.input(1).shape) == 1:
        shape = node.integers(1, "new shape")
    else:
        shape = [int(size) for size in node.option("new_shape", ())]
        shape = [] if shape == [0] else shape  # How old converters wrote a scalar.
    require(len(shape) == len(node.output.shape), f"its new shape has {len(shape)} axes, unlike its output")
    if shape.count(-1) == 1 and 0 not in shape:
        shape[shape.index(-1)] = elements // -math.prod(shape)
    require(math.prod(shape) == elements, f"it cannot give {elements} elements the shape {shape}")
    node.produces(shape)
    return node.value(0)


def squeeze(node: Node) -> Value:
    shape = node.input(0).shape
    axes = {resolve_axis(int(axis), len(shape)) for axis in node.option("squeeze_dims", ())}
    require(all(shape[axis] == 1 for axis in axes), "it removes an axis whose size is not 1")
    node.produces([size for axis, size in enumerate(shape) if size != 1 or (axes and axis not in axes)])
    return node.value(0)


def expand_dims(node: Node) -> Value:
    shape = node.input(0).shape
    axis = node.axis(1, len(shape) + 1)
    node.produces((*shape[:axis], 1, *shape[axis:]))
    return node.value(0)


def transpose(node: Node) -> Value:
    shape = node.input(0).shape
    order = [resolve_axis(axis, len(shape)) for axis in node.integers(1, "permutation")]
    require(sorted(order) == list(range(len(shape))), "its permutation does not name each axis once")
    node.produces([shape[axis] for axis in order])
    return layout.transpose(node.builder, node.value(0), order)


def depth_to_space(node: Node) -> Value:
    (batch, height, width, depth), block = node.input(0, rank=4).shape, node.option("block_size")
    require(block > 0 and depth % block**2 == 0, f"blocks of {block} do not divide {depth} channels")
    node.produces((batch, height * block, width * block, depth // block**2))
    blocks = node.builder.reshape(node.value(0), (batch * height, width, block, depth // block))
    return layout.transpose(node.builder, blocks, (0, 2, 1, 3))


def space_to_depth(node: Node) -> Value:
    (batch, height, width, depth), block = node.input(0, rank=4).shape, node.option("block_size")
    require(block > 0 and height % block == width % block == 0, f"blocks of {block} do not divide its input")
    node.produces((batch, height // block, width // block, depth * block**2))
    blocks = node.builder.reshape(
        node.value(0), (batch * height // block, block, width // block, block * depth)
    )
    return layout.transpose(node.builder, blocks, (0, 2, 1, 3))


def shape_of(node: Node) -> Value:
    shape, dtype = node.input(0).shape, node.output.dtype
    node.produces((len(shape),))
    require(dtype in _INDEX_TYPES, f"its result is {dtype}")
    return node.builder.constant(np.array(shape, DTYPES[dtype]))


def reduce_prod(node: Node) -> Value:
    axes = tuple(reduced_axes(node))
    dtype = DTYPES[node.same_type(_INDEX_TYPES, 0)]
    return node.builder.constant(np.asarray(node.constant(0, "input").prod(axes), np.int64).astype(dtype))


def floor_div(node: Node) -> Value:
    broadcast_operands(node)
    node.same_type(_INDEX_TYPES, 0, 1)
    dividend, divisor = node.constant(0, "dividend"), node.constant(1, "divisor")
    require(divisor.all(), "it divides by zero")
    return node.builder.constant(np.asarray(dividend // divisor))


LOWERINGS: dict[str, Lowering] = {
    "RESHAPE": reshape,
    "SQUEEZE": squeeze,
    "EXPAND_DIMS": expand_dims,
    "TRANSPOSE": transpose,
    "DEPTH_TO_SPACE": depth_to_space,
    "SPACE_TO_DEPTH": space_to_depth,
    "SHAPE": shape_of,
    "REDUCE_PROD": reduce_prod,
    "FLOOR_DIV": floor_div,
}
