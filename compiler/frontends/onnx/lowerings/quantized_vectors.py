"""Quantised operators for the vector unit: element-wise ones, joins, reductions, norms and softmax."""

import math

import numpy as np

from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.lowerings.norms import epsilon_of, trailing_axes
from tilewright.compiler.frontends.onnx.lowerings.products import require_broadcast
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.qdq.operands import (
    common_order,
    group_of,
    operand,
    real_constant,
    standing_for,
    target_of,
)
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.frontends.onnx.types import numpy_type, tensor_of
from tilewright.compiler.library.quantized import affine, affine_norms, affine_softmax, layout, pooling
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.dtypes import Array


def requantize(node: Node) -> Held:
    order = common_order(node, 1)
    return Held(affine.requantize(node.builder, operand(node, 0, order), target_of(node)), order)


def table(node: Node) -> Held:
    group, order = group_of(node), common_order(node, 1)

    def function(real: Array) -> Array:
        dtype = numpy_type(node.graph.tensors[group.argument].dtype)
        known = {group.argument: tensor_of(group.argument, real.astype(dtype))}
        for step in group.steps:
            inputs = [known.get(name) or node.graph.tensors[name] for name in step.inputs if name]
            (result,) = standard.fold(step, inputs, [node.graph.tensors[step.outputs[0]]], node.opset)
            known[result.name] = result
        return np.asarray(result.data).reshape(-1)

    return Held(affine.tabulate(node.builder, operand(node, 0, order), function, target_of(node)), order)


def arithmetic(node: Node) -> Held:
    order = common_order(node, 2)
    a, b, target = operand(node, 0, order), operand(node, 1, order), target_of(node)
    if node.operator.op == "tw.QMul":
        return Held(affine.multiply(node.builder, a, b, target), order)
    return Held(affine.add(node.builder, a, b, target, subtract=node.operator.op == "tw.QSub"), order)


def batch_norm(node: Node) -> Held:
    x, order = node.input(0), common_order(node, 1)
    supported(not node.attribute("training_mode") and x.rank > 1, "it is training, or has no channels")
    gamma, beta, mean, variance = parameters = [real_constant(node, at, "parameters") for at in range(1, 5)]
    require({each.shape for each in parameters} == {x.shape[1:2]}, "its parameters do not fit its channels")
    gains = gamma / np.sqrt(variance + node.attribute("epsilon", 1e-5))
    shape = [-1 if axis == 1 else 1 for axis in order]
    line = gains.reshape(shape), (beta - mean * gains).reshape(shape)
    return Held(affine.linear(node.builder, operand(node, 0, order), *line, target_of(node)), order)


def prelu(node: Node) -> Held:
    order, slopes, shape = common_order(node, 1), real_constant(node, 1, "slope"), node.output.shape
    fits = all(size in (1, full) for size, full in zip(slopes.shape[::-1], shape[::-1], strict=False))
    require(fits and slopes.ndim <= len(shape), "its slope does not broadcast to its input")
    slopes = np.atleast_1d(slopes.reshape((1,) * (len(order) - slopes.ndim) + slopes.shape).transpose(order))
    one, x = np.ones((1,) * slopes.ndim), operand(node, 0, order)
    return Held(affine.linear(node.builder, x, one, 0 * one, target_of(node), slopes), order)


def concat(node: Node) -> Held:
    count = len(node.operator.inputs)
    order = common_order(node, count)
    parts = [
        affine.requantize(node.builder, operand(node, at, order), target_of(node)) for at in range(count)
    ]
    axis = order.index(resolve_axis(node.attribute("axis"), len(order)))
    return Held(layout.concatenate(node.builder, parts, axis), order)


def reduce(node: Node) -> Held:
    e, rank, op = node.builder, node.input(0).rank, node.operator.op
    supported(rank, "it reduces a scalar")
    if "Global" in op:
        axes = set(range(2, rank))
    else:
        named = node.integers(1, "axes") if node.has(1) else node.attribute("axes", ())
        everything = () if node.attribute("noop_with_empty_axes") else range(rank)
        axes = {resolve_axis(axis, rank) for axis in named or everything}
    order = node.held(0).order
    x, places = operand(node, 0, order), [order.index(axis) for axis in axes]
    if op == "tw.QGlobalMaxPool":
        largest = standing_for(node, 0, pooling.reduce(e, "pool_max", x.value, places))
        result = affine.requantize(e, largest, target_of(node))
    else:
        count = 1 if op == "tw.QReduceSum" else math.prod(x.value.shape[place] for place in places)
        result = affine.scaled_sum(e, x, places, 1 / count, target_of(node))
    kept = [axis for axis in range(rank) if node.output.rank == rank or axis not in axes]
    return Held(result, tuple(kept.index(axis) for axis in order if axis in kept))


def softmax(node: Node) -> Held:
    """Before opset 13, it takes all axes from `axis` on as one."""
    x, flattens = node.input(0), node.opset < 13
    axis = resolve_axis(node.attribute("axis", 1 if flattens else -1), x.rank)
    axes = range(axis, x.rank if flattens else axis + 1)
    order = tuple(sorted(node.held(0).order, key=axes.__contains__))
    if node.has(1):
        supported(len(axes) == 1, "it is masked along several axes")
        scores, mask = operand(node, 0, order), operand(node, 1, order)
        return Held(affine_softmax.softmax(node.builder, scores, target_of(node), mask.value), order)
    length = math.prod(x.shape[axis] for axis in axes)
    rows = standing_for(node, 0, node.builder.reshape(node.value(0, order), (x.elements // length, length)))
    return Held(affine_softmax.softmax(node.builder, rows, target_of(node)), order)


def norm(node: Node) -> Held:
    x, axes = node.input(0), trailing_axes(node)
    order, shape = (*(axis for axis in node.held(0).order if axis not in axes), *axes), x.shape[axes[0] :]

    def parameter(index: int) -> Array:
        if not node.has(index):
            return np.zeros((1, 1))
        require_broadcast(node, index, x.shape)
        real = real_constant(node, index, "gain and bias")
        supported(math.prod(real.shape[: -len(shape)]) == 1, "its gain or bias differs from row to row")
        return np.broadcast_to(real.reshape(real.shape[-len(shape) :]), shape).reshape(1, -1)

    e, length, is_centred = node.builder, math.prod(shape), node.operator.op == "tw.QLayerNormalization"
    rows = standing_for(node, 0, e.reshape(node.value(0, order), (x.elements // length, length)))
    result = affine_norms.norm(
        e, rows, parameter(1), parameter(2), epsilon_of(node), target_of(node), centred=is_centred
    )
    return Held(result, order)


LOWERINGS = {
    "tw.Requantize": Lowering(requantize, ("qdq",)),
    "tw.QTable": Lowering(table, ("qdq",)),
    **dict.fromkeys(("tw.QAdd", "tw.QSub", "tw.QMul"), Lowering(arithmetic, ("qdq",))),
    "tw.QBatchNormalization": Lowering(batch_norm, ("qdq", "epsilon", "momentum", "training_mode")),
    "tw.QPRelu": Lowering(prelu, ("qdq",)),
    "tw.QConcat": Lowering(concat, ("qdq", "axis")),
    **dict.fromkeys(
        ("tw.QReduceMean", "tw.QReduceSum", "tw.QGlobalAveragePool", "tw.QGlobalMaxPool"),
        Lowering(reduce, ("qdq", "axes", "keepdims", "noop_with_empty_axes")),
    ),
    **dict.fromkeys(
        ("tw.QLayerNormalization", "tw.QRMSNormalization"),
        Lowering(norm, ("qdq", "axis", "epsilon", "stash_type")),
    ),
    "tw.QSoftmax": Lowering(softmax, ("qdq", "axis")),
}
