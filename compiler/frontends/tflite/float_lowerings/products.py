"""Convolutions and matrix products, whose operands are cast to the 16-bit type."""

import math

from tilewright.compiler.frontends.tflite.float_node import FloatLowering, FloatNode
from tilewright.compiler.frontends.tflite.lowerings import convolution as geometry
from tilewright.compiler.frontends.tflite.lowerings.dense import batched_operands, dense_operands
from tilewright.compiler.library.floats import convolution, products
from tilewright.compiler.library.quantized.matrix import by_phases
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import require
from tilewright.isa.pto.ir import Value


def conv_2d(node: FloatNode) -> Value:
    return _convolve(node, geometry.conv_weights(_narrowed(node, 0, 1)))


def depthwise_conv_2d(node: FloatNode) -> Value:
    return _convolve(node, geometry.depthwise_weights(_narrowed(node, 0, 1)))


def _convolve(node: FloatNode, w: Value) -> Value:
    rows, columns = geometry.forward_slides(node, w)
    return _conv2d(node, node.value(0), w, rows, columns, _bias(node, 2, w.shape[3]))


def transpose_conv(node: FloatNode) -> Value:
    rows, columns = geometry.transposed_slides(node)
    node.constant(1, "weights")
    weights = _narrowed(node, 1, 2).builder.data(node.value(1))
    assert weights is not None
    bias = _bias(node, 3, weights.shape[0])
    return by_phases(
        node.builder,
        node.value(2),
        weights.transpose(1, 2, 3, 0),
        rows,
        columns,
        lambda x, w, down, across: _conv2d(node, x, w, down, across, bias),
    )


def fully_connected(node: FloatNode) -> Value:
    x, w = dense_operands(_narrowed(node, 0, 1))
    return products.matmul(
        node.builder, x, w, _bias(node, 2, w.shape[2]), node.result, *node.activation_range()
    )


def batch_matmul(node: FloatNode) -> Value:
    return products.matmul(node.builder, *batched_operands(_narrowed(node, 0, 1)), dtype=node.result)


def _narrowed(node: FloatNode, *indices: int) -> FloatNode:
    """Casts those inputs in place, before any transpose, which then has half as much to move."""
    narrow = {index: node.narrow(index) for index in indices}
    node.values = [narrow.get(index, value) for index, value in enumerate(node.values)]
    return node


def _conv2d(node: FloatNode, x: Value, w: Value, rows: Slide, columns: Slide, bias: Value | None) -> Value:
    low, high = node.activation_range()
    return convolution.conv2d(node.builder, x, w, rows, columns, bias, node.result, low, high, finite=True)


def _bias(node: FloatNode, index: int, channels: int) -> Value | None:
    if not node.has(index):
        return None
    bias = node.input(index)
    require(
        math.prod(bias.shape) == channels, f"its bias {list(bias.shape)} does not fit {channels} channels"
    )
    return node.builder.reshape(node.cast(node.real(index), "f32", f"'{bias.name}'"), (channels,))


LOWERINGS: dict[str, FloatLowering] = {
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "TRANSPOSE_CONV": transpose_conv,
    "FULLY_CONNECTED": fully_connected,
    "BATCH_MATMUL": batch_matmul,
}
