"""Quantised convolutions and matrix products."""

from dataclasses import replace
from functools import partial

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held, channels_last
from tilewright.compiler.frontends.onnx.lowerings.convolution_windows import (
    WINDOW_ATTRIBUTES,
    auto_pad,
    declared_slides,
    padded_slides,
    rows_and_columns,
)
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.qdq.images import image
from tilewright.compiler.frontends.onnx.qdq.sums import weighted_sums
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.quantized import layout, matrix
from tilewright.compiler.library.quantized.matrix import Arithmetic
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value

_CONVOLUTION = (*WINDOW_ATTRIBUTES, "group")


def _kernel(node: Node, inputs_axis: int) -> Value:
    """KH x KW x C x O."""
    w = node.input(1)
    value = node.value(1, (*range(2, w.rank), inputs_axis, 1 - inputs_axis))
    return node.builder.reshape(value, (1,) * (4 - w.rank) + value.shape)


def convolution(node: Node) -> Held:
    x, w, groups = image(node), node.input(1), node.attribute("group", 1)
    require(
        w.shape[1] * groups == x.shape[3] and w.shape[0] % groups == 0,
        f"weights of {list(w.shape)} do not fit {x.shape[3]} channels in {groups} group(s)",
    )
    rows, columns = rows_and_columns(padded_slides(node, w.shape[2:]))
    require(min(rows.positions, columns.positions) > 0, "its kernel is larger than its input")
    terms = w.elements // w.shape[0]
    node.macs = node.output.elements * terms

    def product(weights: Value, arithmetic: Arithmetic) -> Value:
        return matrix.conv2d(node.builder, x, weights, rows, columns, arithmetic)

    return Held(weighted_sums(node, product, _kernel(node, 1), 0, terms), channels_last(w.rank))


def transposed_convolution(node: Node) -> Held:
    x, w = image(node), node.input(1)
    node.constant(1, "weights")
    supported(node.attribute("group", 1) == 1, "it has groups")
    supported(max(node.attribute("dilations", (1,))) == 1, "it is dilated")
    supported(not auto_pad(node).startswith("SAME"), "its padding is implied")
    require(w.shape[0] == x.shape[3], f"weights of {list(w.shape)} do not fit {x.shape[3]} channels")
    rows, columns = rows_and_columns(declared_slides(node, node.output.shape[2:], w.shape[2:]))
    for slide, size in zip((rows, columns), x.shape[1:3], strict=True):
        covered = (
            slide.kernel >= slide.stride
            and slide.size + slide.before <= size * slide.stride + slide.kernel - slide.stride
        )
        supported(covered and slide.positions == size, "some of its results take no input")
    node.macs = node.input(0).elements * w.elements // w.shape[0]

    def product(weights: Value, arithmetic: Arithmetic) -> Value:
        data = node.builder.data(weights)
        assert data is not None
        return matrix.transposed_conv2d(node.builder, x, data, rows, columns, arithmetic)

    sums = weighted_sums(node, product, _kernel(node, 0), 1, w.elements // w.shape[1])
    return Held(sums, channels_last(w.rank))


def gemm(node: Node) -> Value:
    e, by_row = node.builder, node.attribute("transB", 0)
    x = layout.with_rank(e, node.value(0, (1, 0) if node.attribute("transA") else (0, 1)), 3)
    w = layout.with_rank(e, node.value(1, (1, 0) if by_row else (0, 1)), 3)
    require(x.shape[2] == w.shape[1], f"it multiplies {x.shape[2]} columns by {w.shape[1]} rows")
    node.macs = node.output.elements * w.shape[1]
    return weighted_sums(node, partial(matrix.matmul, e, x), w, 0 if by_row else 1, w.shape[1])


def matmul(node: Node) -> Value:
    e, a, b = node.builder, node.input(0), node.input(1)
    x = layout.with_rank(e, node.value(0), max(a.rank, 2))
    w = e.reshape(node.value(1), b.shape if b.rank > 1 else (*b.shape, 1))
    terms, batch = w.shape[-2], np.broadcast_shapes(x.shape[:-2], w.shape[:-2])

    x, w = layout.stacked(e, x, batch), layout.stacked(e, w, batch)
    if w.shape[0] == 1:
        x = e.reshape(x, (1, x.type.elements // terms, terms))
    node.macs = node.output.elements * terms
    return weighted_sums(node, partial(matrix.matmul, e, x), w, b.rank - 1 if b.rank > 1 else None, terms)


_FUSED = {
    "Conv": Lowering(convolution, _CONVOLUTION),
    "ConvTranspose": Lowering(transposed_convolution, (*_CONVOLUTION, "output_padding")),
    "Gemm": Lowering(gemm, ("alpha", "beta", "transA", "transB")),
    "MatMul": Lowering(matmul),
}
LOWERINGS = {
    "ConvInteger": _FUSED["Conv"],
    "MatMulInteger": _FUSED["MatMul"],
    **{f"tw.Q{op}": replace(each, attributes=(*each.attributes, "qdq")) for op, each in _FUSED.items()},
}
