"""Ordinary, grouped, depthwise and transposed convolution."""

import math

import numpy as np

from tilewright.compiler.frontends.tflite.lowerings.weighted import weighted
from tilewright.compiler.frontends.tflite.node import Lowering, Node
from tilewright.compiler.library.integers import compare
from tilewright.compiler.library.quantized import layout, matrix
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value


def conv_2d(node: Node) -> Value:
    return _convolve(node, conv_weights(node), channel_axis=0)


def conv_weights(node: Node) -> Value:
    x, w = node.input(0, rank=4), node.input(1, rank=4)
    channels, depth = w.shape[0], w.shape[3]
    fits = depth and x.shape[3] >= depth and x.shape[3] % depth == 0 and channels % (x.shape[3] // depth) == 0
    require(fits, f"weights {list(w.shape)} do not fit an input of {x.shape[3]} channels")
    return layout.transpose(node.builder, node.value(1), (1, 2, 3, 0))


def depthwise_conv_2d(node: Node) -> Value:
    return _convolve(node, depthwise_weights(node), channel_axis=3)


def depthwise_weights(node: Node) -> Value:
    x, w = node.input(0, rank=4), node.input(1, rank=4)
    one, height, width, channels = w.shape
    fits = one == 1 and x.shape[3] and channels % x.shape[3] == 0
    require(fits, f"weights {list(w.shape)} do not fit an input of {x.shape[3]} channels")
    return node.builder.reshape(node.value(1), (height, width, 1, channels))


def _convolve(node: Node, w: Value, channel_axis: int) -> Value:
    rows, columns = forward_slides(node, w)
    return matrix.conv2d(node.builder, node.value(0), w, rows, columns, _arithmetic(node, 0, 2, channel_axis))


def forward_slides(node: Node, w: Value) -> tuple[Slide, Slide]:
    x = node.value(0)
    rows, columns = node.slides(x.shape[1:3], w.shape[:2])
    node.produces((x.shape[0], rows.positions, columns.positions, w.shape[3]))
    node.macs = x.shape[0] * rows.positions * columns.positions * w.type.elements
    return rows, columns


def transpose_conv(node: Node) -> Value:
    rows, columns = transposed_slides(node)
    source, arithmetic = node.value(2), _arithmetic(node, 2, 3, channel_axis=0)
    weights = node.builder.constant(node.constant(1, "weights").transpose(1, 2, 3, 0), "weights")
    return matrix.transposed_conv2d(node.builder, source, weights, rows, columns, arithmetic)


def transposed_slides(node: Node) -> tuple[Slide, Slide]:
    w, x = node.input(1, rank=4), node.input(2, rank=4)
    if node.input(0).data is None and not node.output.dynamic_axes and node.input(0).dtype == "i32":
        e, shape = node.builder, list(node.output.shape)
        require(node.input(0).shape == (len(shape),), "its output shape is not a list of sizes")
        wrong = compare(e, "ne", node.value(0), e.constant(np.array(shape, np.int32)))
        e.check_none(wrong, f"is given another output shape than the stored {shape}")
    else:
        shape = node.integers(0, "output shape")
    fits = len(shape) == 4 and (shape[0], shape[3], x.shape[3]) == (x.shape[0], w.shape[0], w.shape[3])
    require(fits, f"weights {list(w.shape)} cannot turn {list(x.shape)} into {shape[:8]}")
    node.produces(shape)
    rows, columns = node.slides(shape[1:3], w.shape[1:3])
    supported((rows.positions, columns.positions) == x.shape[1:3], "its output shape is not its input's")
    node.macs = math.prod(x.shape[:3]) * math.prod(w.shape)
    return rows, columns


def _arithmetic(node: Node, x_index: int, bias_index: int, channel_axis: int) -> matrix.Arithmetic:
    layer = weighted(node, x_index, 1, bias_index, channel_axis)
    x, w = node.input(x_index), node.input(1)
    if x.dtype == "u8":
        supported(len(w.scales) == 1, "its uint8 weights have a scale for each channel")
        return layer.rounded_twice()
    supported(layer.arithmetic.w_zero == 0, "its int8 weights have a zero point")
    narrow_sums = node.has(bias_index) and node.input(bias_index).dtype == "i32"
    return layer.rounded_twice() if x.dtype == "i8" or narrow_sums else layer.rounded_for_wide_sums()


LOWERINGS: dict[str, Lowering] = {
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "TRANSPOSE_CONV": transpose_conv,
}
