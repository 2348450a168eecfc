"""Two dense layers with an activation between, a residual and a layer norm, in blocks that stay in SRAM."""

from collections.abc import Iterator

from tilewright.compiler.floats.elementwise import apply
from tilewright.compiler.floats.norms import layer_norm
from tilewright.compiler.floats.products import matmul
from tilewright.compiler.onnx.fusions.dense import (
    ACTIVATION_ATTRIBUTES,
    activated,
    activation_after,
    as_rows,
    linear_from,
    parameters,
    residual_after,
)
from tilewright.compiler.onnx.fusions.matching import Match, follower, fusion, optional, report, shape_of
from tilewright.compiler.onnx.graph import Graph, Operator
from tilewright.compiler.onnx.node import Node
from tilewright.compiler.onnx.registry import Lowering
from tilewright.compiler.quantized import layout
from tilewright.compiler.tiling.boxes import pieces
from tilewright.isa.pto.ir import Value

#: The elements of a block. It affects rounding, so no machine changes it; four blocks fill what `g2f` keeps.
_BLOCK = 24 * 1024
# With fewer rows, the array would wait for weights.
_FEWEST_ROWS = 64
_COLUMN_STEP = 16
_X, _FIRST, _SECOND, _RESIDUAL, _GAIN, _BIAS = 0, 1, 3, 5, 6, 7


def _norm_after(graph: Graph, operator: Operator) -> Operator | None:
    """A layer norm over the last axis, whose gain and bias are the same for every row."""
    norm, shape = (
        follower(graph, operator, "LayerNormalization", "tw.LayerNorm"),
        shape_of(graph, operator.outputs[0]),
    )
    if norm is None or norm.inputs[0] != operator.outputs[0] or not norm.attributes.get("centred", True):
        return None
    axes = norm.attributes.get("axes", (norm.attributes.get("axis", -1),))
    by_column = all(shape_of(graph, name) == shape[-1:] for name in norm.inputs[1:] if name)
    return norm if by_column and axes in ((-1,), (len(shape) - 1,)) and not any(norm.outputs[1:]) else None


def _find(graph: Graph, product: Operator) -> Iterator[Match]:
    first = linear_from(graph, product)
    if not first or not (activation := activation_after(graph, first.parts[-1])):
        return
    user = graph.only_user(activation[0].outputs[0])
    if not user or user.op not in ("MatMul", "Gemm") or not (second := linear_from(graph, user)):
        return
    parts, attributes = [*first.parts, activation[0], *second.parts], activation[1]
    inputs = [*first.inputs, *second.inputs[1:], ""]
    if residual := residual_after(graph, parts[-1]):
        parts, inputs[_RESIDUAL] = [*parts, residual[0]], residual[1]
    if norm := _norm_after(graph, parts[-1]):
        parts, inputs = [*parts, norm], [*inputs, optional(norm, 1), optional(norm, 2)]
        attributes = {**attributes, "epsilon": norm.attributes.get("epsilon", 1e-5)}
    yield Match("tw.FeedForward", parts, inputs, attributes)


def _lower(node: Node) -> Value:
    e, x = node.builder, as_rows(node, node.narrow(_X))
    residual = as_rows(node, node.value(_RESIDUAL)) if node.has(_RESIDUAL) else None
    (_, rows, depth), (hidden, width) = x.shape, node.input(_SECOND).shape
    height = min(rows, max(_BLOCK // max(depth, width), _FEWEST_ROWS))
    span = max(_BLOCK // height // _COLUMN_STEP, 1) * _COLUMN_STEP
    report(node, f"feed-forward block, by {height} rows and {min(span, hidden)} hidden columns")
    node.macs = rows * hidden * (depth + width)
    second = node.constant(_SECOND, "weights")
    slices = [slice(columns.start, columns.stop) for columns in pieces(hidden, span)]
    layers = [(*parameters(node, _FIRST, part), node.weights(second[None, part])) for part in slices]
    results = []
    for block in pieces(rows, height):
        own = layout.select_along(e, x, 1, block)
        start = own if residual == x else residual and layout.select_along(e, residual, 1, block)
        results.append(_block(node, own, start, layers))
    return layout.concatenate(e, results, 1)


def _block(
    node: Node, x: Value, total: Value | None, layers: list[tuple[Value, Value | None, Value]]
) -> Value:
    """Each entry of `layers` adds the share of some hidden columns to `total`."""
    e, epsilon = node.builder, node.attribute("epsilon")
    bias = node.value(_SECOND + 1, dtype="f32") if node.has(_SECOND + 1) else None
    between = "f32" if 2 * x.shape[1] * node.output.shape[-1] <= _BLOCK else node.dtype
    last = node.result_type() if epsilon is None else node.dtype
    for index, (widening, first_bias, narrowing) in enumerate(layers):
        dtype = last if index == len(layers) - 1 else between
        hidden = activated(node, x, widening, first_bias, node.dtype)
        share = matmul(e, hidden, narrowing, None if index else bias, "f32" if total else dtype)
        total = apply(e, "fadd", share, total, dtype) if total else share
    assert total is not None
    if epsilon is None:
        return total
    gain, shift = (node.value(index) if node.has(index) else None for index in (_GAIN, _BIAS))
    return layer_norm(e, total, gain, shift, epsilon, node.result_type())


REWRITES = [fusion(65, ("MatMul", "Gemm"), _find)]
LOWERINGS = {"tw.FeedForward": Lowering(_lower, (*ACTIVATION_ATTRIBUTES, "epsilon"))}
