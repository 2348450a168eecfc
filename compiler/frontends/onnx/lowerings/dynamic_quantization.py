"""Dynamic quantisation: each call finds a tensor's range, and integer sums become floats again."""

from dataclasses import replace

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node, Target
from tilewright.compiler.frontends.onnx.qdq.editing import Sweep
from tilewright.compiler.frontends.onnx.qdq.operands import common_order
from tilewright.compiler.frontends.onnx.registry import Lowering, Rewrite
from tilewright.compiler.library.floats import elementwise
from tilewright.compiler.library.floats.elementwise import apply, cast
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.isa.pto.ir import Value

_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")


def dynamic_quantize(node: Node) -> list[Held | Value]:
    e, x = node.builder, node.held(0)
    e.need_floats()
    axes = range(len(x.value.shape))
    low, high = (apply(e, f"f{end}", reduce(e, end, x.value, axes), 0.0, "f32") for end in ("min", "max"))
    scale = apply(e, "fdiv", apply(e, "fsub", high, low), 255.0)
    # As in ONNX Runtime, a tensor of zeros has the scale 1.
    one = elementwise.constant(e, [1.0])
    scale = elementwise.select(
        e, elementwise.reinterpret(e, scale, "i32"), scale, e.reshape(one, scale.shape)
    )
    zero = cast(e, apply(e, "fdiv", elementwise.negate(e, low), scale), "i32", "rne", sat=True)
    steps = cast(e, apply(e, "fdiv", x.value, scale, "f32"), "i32", "rne", sat=True)
    results = rescale(e, e.elementwise("add", steps, zero), 1, dtype="u8"), rescale(e, zero, 1, dtype="u8")
    return [Held(results[0], x.order), scale, results[1]]


def fuse_scaling(graph: Graph, _: Target) -> Graph:
    """The sums, and the products of their scales, are beyond 16-bit floats, so neither is ever stored so."""
    if not any(operator.op in _INTEGER_PRODUCTS for operator in graph.operators):
        return graph
    sweep = Sweep(graph)
    for operator in graph.operators:
        fused = _scaling(graph, operator) if operator.op == "Mul" else None
        for main, bias in (operator.inputs, operator.inputs[::-1]) if operator.op == "Add" else ():
            before = sweep.makers.get(main)
            is_last = before and before.op == "tw.ScaleSums" and "biased" not in before.attributes
            if before and is_last and graph.constant(bias) is not None:
                parts = (*before.parts, operator)
                fused = replace(before, inputs=(*before.inputs, bias), attributes={"biased": 1}, parts=parts)
        fits = fused and graph.tensors[fused.inputs[0]].shape == graph.tensors[operator.outputs[0]].shape
        sweep.add(replace(fused, outputs=operator.outputs) if fused and fits else operator)
    return sweep.finish()


def _scaling(graph: Graph, product: Operator) -> Operator | None:
    for sums, scale in (product.inputs, product.inputs[::-1]):
        conversion, scales = graph.producer(sums), graph.producer(scale)
        source = graph.producer(conversion.inputs[0]) if conversion and conversion.op == "Cast" else None
        if conversion and source and source.op in _INTEGER_PRODUCTS and graph.tensors[sums].dtype == "f32":
            inner = [scales] if scales and scales.op == "Mul" else []
            inputs = (conversion.inputs[0], *(inner[0].inputs if inner else (scale,)))
            return Operator(
                "tw.ScaleSums", inputs, (), {}, product.label, parts=(*inner, conversion, product)
            )
    return None


def scale_sums(node: Node) -> Held:
    e, order = node.builder, common_order(node, 1)
    e.need_floats()
    operands = [
        layout.transpose(e, layout.with_rank(e, node.value(at, dtype="f32"), len(order)), order)
        for at in range(1, len(node.operator.inputs))
    ]
    bias = operands.pop() if node.attribute("biased") else None
    scale = operands[0] if len(operands) == 1 else apply(e, "fmul", operands[0], operands[1])
    real = apply(
        e, "fmul", cast(e, node.value(0, order), "f32"), scale, "f32" if bias else node.result_type()
    )
    return Held(apply(e, "fadd", real, bias, node.result_type()) if bias else real, order)


REWRITES = [Rewrite(11, fuse_scaling)]
LOWERINGS = {
    "DynamicQuantizeLinear": Lowering(dynamic_quantize),
    "tw.ScaleSums": Lowering(scale_sums, ("biased",)),
}
