"""The float operators of a quantised model that a machine with floats computes to the bit, in f32."""

from collections.abc import Callable
from functools import partial

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_operands
from tilewright.compiler.frontends.tflite.node import ACTIVATION_RANGES, Node, quantization
from tilewright.compiler.library.floats.elementwise import apply, cast, clamp
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.compiler.refusals import supported
from tilewright.isa.pto.ir import INTEGERS, Value

_BINARY = {"ADD": "fadd", "SUB": "fsub", "MUL": "fmul", "DIV": "fdiv"}


def exact_float_lowering(node: Node) -> Callable[[Node], Value] | None:
    types = tuple(tensor.dtype if tensor else "" for tensor in (*node.inputs, *node.outputs))
    match node.operator.name, *types:
        case "QUANTIZE", "f32", target if target in QUANTIZED:
            return _quantize
        case "DEQUANTIZE", source, "f32" if source in QUANTIZED:
            return _dequantize
        case "CAST", source, "f32" if source in INTEGERS:
            return lambda node: cast(node.builder, _operand(node), "f32")
        case "SQRT", "f32", "f32":
            return lambda node: apply(node.builder, "fsqrt", _operand(node))
        case name, "f32", "f32", "f32" if name in _BINARY:
            return partial(_binary, _BINARY[name])
    return None


def _operand(node: Node) -> Value:
    node.produces(node.input(0).shape)
    return node.value(0)


def _quantize(node: Node) -> Value:
    e, target = node.builder, quantization(node.output)
    # Far enough out to saturate, and near enough that adding the zero point cannot wrap.
    steps = clamp(e, apply(e, "fdiv", _operand(node), target.scale), -(2.0**20), 2.0**20)
    return rescale(e, cast(e, steps, "i32", "rna", sat=True), 1, dtype=node.output.dtype, zero=target.zero)


def _dequantize(node: Node) -> Value:
    e, source = node.builder, quantization(node.input(0))
    return apply(e, "fmul", cast(e, rescale(e, _operand(node), 1, a_zero=source.zero), "f32"), source.scale)


def _binary(name: str, node: Node) -> Value:
    bounds = ACTIVATION_RANGES.get(node.option("fused_activation_function"))
    supported(bounds, "its fused activation is not a limit")
    return clamp(node.builder, apply(node.builder, name, *broadcast_operands(node)), *(bounds or (0, 0)))
