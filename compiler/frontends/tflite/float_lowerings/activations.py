"""Functions of one float tensor."""

import math
from collections.abc import Callable
from functools import partial

from tilewright.compiler.frontends.tflite.float_lowerings.arithmetic import operands
from tilewright.compiler.frontends.tflite.float_node import FloatLowering, FloatNode
from tilewright.compiler.library.floats import activations, norms
from tilewright.compiler.library.floats.elementwise import absolute, apply, clamp
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

_SMALLEST_L2_NORM = 1e-6


def unary(name: str, node: FloatNode) -> Value:
    return apply(node.builder, name, _operand(node), None, node.result)


def negative(node: FloatNode) -> Value:
    return apply(node.builder, "fmul", _operand(node), -1.0, node.result)


def magnitude(node: FloatNode) -> Value:
    return absolute(node.builder, _operand(node))


def square(node: FloatNode) -> Value:
    x = _operand(node)
    return apply(node.builder, "fmul", x, x, node.result)


def relu(low: float, high: float, node: FloatNode) -> Value:
    return clamp(node.builder, _operand(node), low, high, node.result)


def leaky_relu(node: FloatNode) -> Value:
    return activations.leaky_relu(node.builder, _operand(node), float(node.option("alpha")), node.result)


def prelu(node: FloatNode) -> Value:
    return activations.leaky_relu(node.builder, *operands(node), node.result)


def plain(formula: Callable[[Builder, Value, str], Value], node: FloatNode) -> Value:
    return formula(node.builder, _operand(node), node.result)


def gelu(node: FloatNode) -> Value:
    return activations.gelu(node.builder, _operand(node), node.result, tanh=bool(node.option("approximate")))


def softmax(node: FloatNode) -> Value:
    x, beta = _rows(node), float(node.option("beta"))
    scaled = x if beta == 1 else apply(node.builder, "fmul", x, beta, "f32")
    return norms.softmax(node.builder, scaled, -1, node.result)


def log_softmax(node: FloatNode) -> Value:
    return norms.log_softmax(node.builder, _rows(node), -1, node.result)


def l2_normalization(node: FloatNode) -> Value:
    builder, x = node.builder, _rows(node)
    supported(not node.option("fused_activation_function"), "it has a fused activation")
    length = apply(builder, "fsqrt", reduce(builder, "sum", apply(builder, "fmul", x, x, "f32"), [-1]))
    return apply(builder, "fdiv", x, clamp(builder, length, _SMALLEST_L2_NORM, math.inf), node.result)


def _operand(node: FloatNode) -> Value:
    node.produces(node.input(0).shape)
    return node.real(0)


def _rows(node: FloatNode) -> Value:
    require(node.input(0).shape, "its input has no axis")
    return _operand(node)


LOWERINGS: dict[str, FloatLowering] = {
    "EXP": partial(unary, "fexp"),
    "LOG": partial(unary, "flog"),
    "SQRT": partial(unary, "fsqrt"),
    "RSQRT": partial(unary, "frsqrt"),
    "TANH": partial(unary, "ftanh"),
    "NEG": negative,
    "ABS": magnitude,
    "SQUARE": square,
    "RELU": partial(relu, 0.0, math.inf),
    "RELU6": partial(relu, 0.0, 6.0),
    "RELU_N1_TO_1": partial(relu, -1.0, 1.0),
    "RELU_0_TO_1": partial(relu, 0.0, 1.0),
    "LEAKY_RELU": leaky_relu,
    "PRELU": prelu,
    "ELU": partial(plain, activations.elu),
    "HARD_SWISH": partial(plain, activations.hard_swish),
    "LOGISTIC": partial(plain, activations.sigmoid),
    "GELU": gelu,
    "SIN": partial(plain, activations.sine),
    "COS": partial(plain, partial(activations.sine, cosine=True)),
    "SOFTMAX": softmax,
    "LOG_SOFTMAX": log_softmax,
    "L2_NORMALIZATION": l2_normalization,
}
