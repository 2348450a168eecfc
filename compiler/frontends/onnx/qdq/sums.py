"""The scales, zero points and bias of a quantised product, and what becomes of its sums."""

import numpy as np

from tilewright.compiler.frontends.groups.graph import Operator, Tensor
from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.qdq.encoding import BYTES, DEQUANTIZE
from tilewright.compiler.frontends.onnx.qdq.operands import encoding_at, group_of, real_constant
from tilewright.compiler.frontends.onnx.types import tensor_of
from tilewright.compiler.library.floats import elementwise
from tilewright.compiler.library.quantized.affine_products import (
    Product,
    Weights,
    raw_sums,
    scaled_sums,
    within_32_bits,
)
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.compiler.refusals import require, supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Type, Value


def weighted_sums(
    node: Node, product: Product, x: Value, w: Value, channel_axis: int | None, terms: int
) -> Value:
    """The result. The last axis of `w` is axis `channel_axis` of its second input, for each group."""
    e, channels = node.builder, w.shape[-1]
    if node.attribute("qdq") is None:
        return _integer_sums(node, product, x, w, terms)
    source, encoding, target = encoding_at(node, 0).target, encoding_at(node, 1), group_of(node).target
    supported(encoding.axis in (None, channel_axis), "its weights' scales are not by output channel")
    steps = np.resize(source.scale * encoding.scale * node.attribute("alpha", 1), channels)
    supported(np.isfinite(steps).all() and steps.all(), "its alpha is 0 or not finite")
    weights = Weights(w, terms, np.resize(encoding.zero, channels), steps, _bias(node, channels))
    if target:
        return scaled_sums(e, product, x, source.zero, weights, target)
    supported(node.output.dtype == "f32", "its result is not f32")
    supported({x.dtype, w.dtype} <= set(BYTES), "its 16-bit products have a float result")
    # Relative to the largest step, this is about what storing an f32 loses.
    weights = within_32_bits(e, weights, float(np.abs(steps).max()))
    return _as_floats(node, raw_sums(e, product, x, source.zero, weights), weights.steps.astype(np.float32))


def _integer_sums(node: Node, product: Product, x: Value, w: Value, terms: int) -> Value:
    """ConvInteger and MatMulInteger, whose sums may wrap."""
    e, zeros = node.builder, node.constant(3, "weights' zero points") if node.has(3) else np.zeros(1)
    supported(not node.has(2) or node.input(2).elements == 1, "its first input has several zero points")
    supported(zeros.size in (1, w.shape[-1]) and zeros.ndim < 2, "its zero points are not by output channel")
    zeros = np.broadcast_to(zeros.astype(np.int64), w.shape[-1])
    weights, x_zero = (
        Weights(w, terms, zeros, np.ones(zeros.shape)),
        node.input(2).data if node.has(2) else np.zeros(1),
    )
    if x_zero is not None:
        return raw_sums(e, product, x, int(x_zero.item()), weights)
    # A zero point that arrives at run time takes off so many times the sums for an input of ones.
    data, late = e.data(w), node.value(2, dtype="i32")
    if node.operator.op == "MatMulInteger" and data is not None and data.shape[0] == 1:
        bias = e.elementwise("mul", e.constant((zeros - data[0]).sum(axis=0).astype(np.int32), "sums"), late)
        return raw_sums(e, product, x, 0, weights, bias)
    ones = raw_sums(e, product, e.full(x.shape, x.dtype, 1), 0, weights)
    excess = e.elementwise("mul", ones, with_rank(e, late, len(ones.shape)))
    return e.elementwise("sub", raw_sums(e, product, x, 0, weights), excess)


def _bias(node: Node, channels: int) -> Array | None:
    if not node.has(2):
        return None
    real = real_constant(node, 2, "bias") * node.attribute("beta", 1)
    supported(real.size == (real.shape or (1,))[-1], "its bias differs from row to row")
    require(real.size in (1, channels), f"its bias has {real.size} entries for {channels} channels")
    return np.broadcast_to(real.reshape(-1), channels)


def _as_floats(node: Node, sums: Value, steps: Array) -> Value:
    e = node.builder
    if e.machine.arch.floats:
        return elementwise.apply(e, "fmul", elementwise.cast(e, sums, "f32"), e.constant(steps))
    node.note("lowering", "it sums on the accelerator, and the host makes floats of the sums")
    operator = Operator(
        DEQUANTIZE, ("sums", "steps"), ("y",), {"axis": len(sums.shape) - 1}, node.operator.label
    )
    model = standard.model_of(operator, [Tensor("sums", sums.shape, "i32"), tensor_of("steps", steps)], 21)
    return e.host("onnx", [sums], [Type(sums.shape, "f32")], payload=model.SerializeToString())[0]
