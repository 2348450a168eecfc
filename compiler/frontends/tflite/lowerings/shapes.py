"""Operators that rearrange axes, and the arithmetic on shapes that is done while importing."""

import math

import numpy as np

from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_shape
from tilewright.compiler.frontends.tflite.lowerings.pooling import reduced_axes
from tilewright.compiler.frontends.tflite.node import Lowering, Node
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import require, resolve_axis, supported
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


def tile(node: Node) -> Value:
    shape, counts = node.input(0).shape, node.integers(1, "multiples")
    require(
        len(counts) == len(shape) and min(counts, default=1) > 0, "it needs a positive multiple for each axis"
    )
    node.produces([size * count for size, count in zip(shape, counts, strict=True)])
    return layout.tile(node.builder, node.value(0), counts or [1])


def broadcast_to(node: Node) -> Value:
    shape = tuple(node.integers(1, "shape"))
    require(broadcast_shape(node.input(0).shape, shape) == shape, "its input is larger than its shape")
    node.produces(shape)
    return layout.broadcast(node.builder, node.value(0), shape or (1,))


def _blocks(node: Node) -> tuple[Value, list[int], list[tuple[int, int]]]:
    """The input as an image, the block's height and width, and the margins of the image's axes."""
    x, block, amounts = node.value(0), node.integers(1, "block shape"), node.integers(2, "margins")
    supported(len(x.shape) in (3, 4), "it does not have 3 or 4 axes")
    fits = 2 * len(block) == len(amounts) == 2 * len(x.shape) - 4 and min(block) > 0 and min(amounts) >= 0
    require(fits, "its block or its margins do not fit its input")
    node.same_type(None, 0)
    image = node.builder.reshape(x, (*x.shape[:2], x.shape[2] if len(block) == 2 else 1, x.shape[-1]))
    margins = [*zip(amounts[::2], amounts[1::2], strict=True), (0, 0)][:2]
    return image, [*block, 1][:2], [(0, 0), *margins, (0, 0)]


def space_to_batch(node: Node) -> Value:
    b, (x, (down, across), margins) = node.builder, _blocks(node)
    batch, height, width, channels = (
        size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)
    )
    require(height % down == width % across == 0, "its blocks do not divide its padded input")
    sides = (height // down, width // across)[: len(node.input(0).shape) - 2]
    node.produces((batch * down * across, *sides, channels))
    x = layout.pad(b, x, margins, node.output.zeros[0] if node.output.zeros else 0)
    blocks = b.reshape(x, (batch * height // down, down, width // across, across, channels))
    return layout.transpose(b, blocks, (1, 3, 0, 2, 4))


def batch_to_space(node: Node) -> Value:
    b, (x, (down, across), margins) = node.builder, _blocks(node)
    (images, rows, columns, channels), count = x.shape, down * across
    shape = (images // count, rows * down, columns * across, channels)
    kept = [range(before, size - after) for size, (before, after) in zip(shape, margins, strict=True)]
    require(images % count == 0 and all(kept), "its blocks or its crops do not fit its input")
    node.produces([len(axis) for axis in (*kept[: len(node.input(0).shape) - 1], kept[3])])
    blocks = b.reshape(x, (down, across, shape[0] * rows, columns, channels))
    return layout.select(b, b.reshape(layout.transpose(b, blocks, (2, 0, 3, 1, 4)), shape), kept)


LOWERINGS: dict[str, Lowering] = {
    "RESHAPE": reshape,
    "SQUEEZE": squeeze,
    "EXPAND_DIMS": expand_dims,
    "TRANSPOSE": transpose,
    "DEPTH_TO_SPACE": depth_to_space,
    "SPACE_TO_DEPTH": space_to_depth,
    "SHAPE": shape_of,
    "REDUCE_PROD": reduce_prod,
    "TILE": tile,
    "BROADCAST_TO": broadcast_to,
    "SPACE_TO_BATCH_ND": space_to_batch,
    "BATCH_TO_SPACE_ND": batch_to_space,
}
