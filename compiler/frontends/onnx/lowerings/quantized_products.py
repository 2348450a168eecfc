"""Quantised convolutions and matrix products."""

from dataclasses import replace
from functools import partial

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held, channels_last
from tilewright.compiler.frontends.onnx.lowerings.convolution_windows import (
    WINDOW_ATTRIBUTES,
    Window,
    as_image,
    forward_slides,
    kernel_order,
    rows_and_columns,
    transposed_kernel,
)
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.qdq.sums import weighted_sums
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.quantized import layout, matrix
from tilewright.compiler.library.quantized.matrix import Arithmetic
from tilewright.compiler.refusals import require
from tilewright.isa.pto.ir import Value

_CONVOLUTION = (*WINDOW_ATTRIBUTES, "group")


def _image(node: Node) -> Value:
    return node.value(0, channels_last(node.input(0).rank))


def convolution(node: Node) -> Held:
    window, w = Window.of(node), node.input(1)

    def product(x: Value, weights: Value, arithmetic: Arithmetic) -> Value:
        return matrix.conv2d(
            node.builder, window.image(x, arithmetic.x_zero), weights, *window.slides, arithmetic
        )

    kernel = window.kernel(node.value(1, kernel_order(node)))
    sums = weighted_sums(node, product, _image(node), kernel, 0, w.elements // w.shape[0])
    return Held(sums, channels_last(w.rank))


def transposed_convolution(node: Node) -> Held:
    node.constant(1, "weights")
    w, slides = transposed_kernel(node, node.value(1)), rows_and_columns(forward_slides(node))

    def product(x: Value, weights: Value, arithmetic: Arithmetic) -> Value:
        return matrix.transposed_conv2d(node.builder, x, weights, *slides, arithmetic)

    # With one output in each group, a scale for each input is one for each output.
    is_depthwise = node.input(1).shape[:2] == (w.shape[3], 1) and w.shape[2] == 1
    x, terms = as_image(node, _image(node)), w.type.elements // w.shape[3]
    sums = weighted_sums(node, product, x, w, 0 if is_depthwise else 1, terms)
    return Held(sums, channels_last(node.output.rank))


def gemm(node: Node) -> Value:
    e, by_row = node.builder, node.attribute("transB", 0)
    x = layout.with_rank(e, node.value(0, (1, 0) if node.attribute("transA") else (0, 1)), 3)
    w = layout.with_rank(e, node.value(1, (1, 0) if by_row else (0, 1)), 3)
    require(x.shape[2] == w.shape[1], f"it multiplies {x.shape[2]} columns by {w.shape[1]} rows")
    node.macs = node.output.elements * w.shape[1]
    return weighted_sums(node, partial(matrix.matmul, e), x, w, 0 if by_row else 1, w.shape[1])


def matmul(node: Node) -> Value:
    e, a, b = node.builder, node.input(0), node.input(1)
    x = layout.with_rank(e, node.value(0), max(a.rank, 2))
    w = e.reshape(node.value(1), b.shape if b.rank > 1 else (*b.shape, 1))
    terms, batch = w.shape[-2], np.broadcast_shapes(x.shape[:-2], w.shape[:-2])

    x, w = layout.stacked(e, x, batch), layout.stacked(e, w, batch)
    if w.shape[0] == 1:
        x = e.reshape(x, (1, x.type.elements // terms, terms))
    node.macs = node.output.elements * terms
    return weighted_sums(node, partial(matrix.matmul, e), x, w, b.rank - 1 if b.rank > 1 else None, terms)


_FUSED = {
    "Conv": Lowering(convolution, _CONVOLUTION),
    "ConvTranspose": Lowering(transposed_convolution, (*_CONVOLUTION, "output_padding", "output_shape")),
    "Gemm": Lowering(gemm, ("alpha", "beta", "transA", "transB")),
    "MatMul": Lowering(matmul),
}
LOWERINGS = {
    "ConvInteger": _FUSED["Conv"],
    "MatMulInteger": _FUSED["MatMul"],
    **{f"tw.Q{op}": replace(each, attributes=(*each.attributes, "qdq")) for op, each in _FUSED.items()},
}
