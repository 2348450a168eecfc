"""QuantizeLinear and DequantizeLinear, and the rewrite that leaves as few of them as it can."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

from tilewright.compiler.frontends.groups.graph import Graph
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node, Target
from tilewright.compiler.frontends.onnx.qdq import groups, moves, operators
from tilewright.compiler.frontends.onnx.qdq.encoding import DEQUANTIZE, INTEGERS, QUANTIZE, encoding_of
from tilewright.compiler.frontends.onnx.recurrence import to_fixed_point
from tilewright.compiler.frontends.onnx.registry import Lowering, Rewrite
from tilewright.compiler.frontends.onnx.types import numpy_type
from tilewright.compiler.library.floats import elementwise
from tilewright.compiler.library.quantized.scaling import limits, rescale
from tilewright.compiler.refusals import NotExact, require, resolve_axis, supported
from tilewright.isa.pto.ir import Type, Value

_ATTRIBUTES = ("axis", "saturate", "output_dtype", "block_size")


def to_integers(graph: Graph, _: Target) -> Graph:
    if not any("Linear" in operator.op or operator.op in operators.MICROSOFT for operator in graph.operators):
        return graph
    graph = to_fixed_point(moves.hoist_quantize(moves.sink_dequantize(operators.spell_out(graph))))
    return groups.edges_outermost(_with_float_constants(groups.fuse_groups(graph)))


def _with_float_constants(graph: Graph) -> Graph:
    """The weights of operators that stay float become constants, which later rewrites look for."""
    tensors = dict(graph.tensors)
    for operator in graph.operators:
        encoding = encoding_of(graph, operator, DEQUANTIZE)
        if encoding and (data := graph.constant(operator.inputs[0])) is not None:
            result = tensors[operator.outputs[0]]
            tensors[result.name] = replace(result, data=encoding.real(data).astype(numpy_type(result.dtype)))
    return replace(graph, tensors=tensors).pruned()


def quantize(node: Node) -> Held:
    e, dtype, x = node.builder, node.output.dtype, node.held(0)
    supported(dtype in (*INTEGERS, "i32"), f"the accelerator has no form of it for {dtype}")
    supported(node.input(0).dtype == node.input(1).dtype == "f32", "it divides in another type than f32")
    if not e.machine.arch.floats:
        encoding = encoding_of(node.graph, node.operator, QUANTIZE)
        if encoding and encoding.axis is None and x.value.dtype == "f32":
            scalars = {"scale": encoding.target.scale, "zero": encoding.target.zero, "rounding": "even"}
            return Held(e.host("quantize", [x.value], [Type(x.value.shape, dtype)], **scalars)[0], x.order)
    steps = elementwise.apply(e, "fdiv", x.value, _parameter(node, 1, x.order), "f32")
    # Far enough out to saturate, and near enough that adding the zero point cannot wrap.
    steps = elementwise.cast(e, elementwise.clamp(e, steps, -(2.0**29), 2.0**29), "i32", "rne", sat=True)
    if node.has(2):
        steps = e.elementwise("add", steps, node.cast(_parameter(node, 2, x.order), "i32"))
    return Held(rescale(e, steps, 1, dtype=dtype, bounds=limits(dtype)), x.order)


def dequantize(node: Node) -> Held | Value:
    e, dtype = node.builder, node.input(0).dtype
    supported(dtype in (*INTEGERS, "i32"), f"the accelerator has no form of it for {dtype}")
    if not e.machine.arch.floats:
        encoding = encoding_of(node.graph, node.operator, DEQUANTIZE)
        if encoding and encoding.axis is None and node.output.dtype == "f32":
            x, scalars = node.value(0), {"scale": encoding.target.scale, "zero": encoding.target.zero}
            return e.host("dequantize", [x], [Type(x.shape, "f32")], **scalars)[0]
    # Bytes are the cheapest to rearrange, and an output must end in the model's order.
    leaves = node.output.name in node.graph.outputs
    order = tuple(range(node.output.rank)) if leaves else node.held(0).order
    steps = node.value(0, order)
    if node.has(2):
        steps = e.elementwise("sub", node.cast(steps, "i32"), node.cast(_parameter(node, 2, order), "i32"))
    real = elementwise.cast(e, steps, "f32")
    return Held(elementwise.apply(e, "fmul", real, _parameter(node, 1, order), node.output.dtype), order)


def _parameter(node: Node, index: int, order: Sequence[int]) -> Value:
    """A scale or a zero point, shaped to broadcast over the first input in that order of axes."""
    supported(not node.attribute("block_size"), "it is quantised in blocks")
    x, count, axis = node.input(0), node.input(index).elements, None
    if count > 1:
        axis = resolve_axis(node.attribute("axis", 1), x.rank)
        require(count == x.shape[axis], f"input {index} has {count} entries for an axis of {x.shape[axis]}")
    return node.builder.reshape(node.value(index), [count if at == axis else 1 for at in order or (0,)])


def _left_whole(_: Node) -> NoReturn:
    raise NotExact("its scales, zero points and bias must be constant, with one scale for each activation")


REWRITES = [Rewrite(10, to_integers)]
LOWERINGS = {
    QUANTIZE: Lowering(quantize, _ATTRIBUTES),
    DEQUANTIZE: Lowering(dequantize, _ATTRIBUTES),
    "QLinearConv": Lowering(
        _left_whole, ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
    ),
    "QLinearMatMul": Lowering(_left_whole),
    **{
        op: Lowering(_left_whole, form.attributes, operators.infer)
        for op, form in operators.MICROSOFT.items()
    },
}
