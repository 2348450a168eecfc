"""Functions of one float, and the activations. Each works in f32 and rounds once."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.operands import (
    aligned,
    float_step,
    float_type,
    is_real,
    number,
)
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats import activations
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.floats.elementwise import GREATER, LESS
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value

#: From the node, its input and the type of its result.
Formula = Callable[[Node, Value, str], Value]


def of_floats(formula: Formula, *attributes: str, wide: bool = False) -> Lowering:
    """A `wide` result can be far larger than its operand, and so stays f32."""

    def lower(node: Node) -> Held:
        supported(is_real(node), "the accelerator has it only for floats")
        x = node.held(0)
        return Held(formula(node, x.value, float_type(node, [x.value], wide=wide)), x.order)

    return Lowering(lower, attributes)


def primitive(name: str, node: Node, x: Value, dtype: str) -> Value:
    return float_step(node)(name, x, None, dtype)


def to_whole(rmode: str, node: Node, x: Value, dtype: str) -> Value:
    e = node.builder
    whole = floats.cast(e, floats.cast(e, x, "i32", rmode, sat=True), x.dtype)
    has_fraction = float_step(node)("fcmp", floats.absolute(e, x), 2.0**23, "u8", holds=LESS)
    return floats.cast(e, floats.select(e, has_fraction, whole, x), dtype)


def clip(node: Node) -> Held:
    """Also Relu. Where the bounds cross, the upper one wins."""
    given = [index for index in (1, 2) if node.has(index)]
    require(all(node.input(index).elements == 1 for index in given), "a bound of it is not a scalar")
    held, e = node.held(0), node.builder
    x, is_relu = held.value, node.operator.op == "Relu"
    if is_real(node) and all(node.input(index).data is not None for index in given):
        bounds = {index: float(node.constant(index, "bound").item()) for index in given}
        low, high = bounds.get(1, 0.0 if is_relu else -math.inf), bounds.get(2, math.inf)
        return Held(floats.clamp(e, x, min(low, high), high, float_type(node, [x])), held.order)
    x = e.elementwise("max", x, 0) if is_relu else x
    for index in given:
        name = "f" * is_real(node) + ("max" if index == 1 else "min")
        x = floats.apply(e, name, x, e.reshape(node.value(index), (1,)))
    return Held(x, held.order)


def parametric_relu(node: Node) -> Held:
    supported(is_real(node), "the accelerator has it only for floats")
    operands = aligned(node)
    x, slope = operands.values
    return operands.give(
        activations.leaky_relu(node.builder, x, number(node, slope), float_type(node, [x, slope]))
    )


def leaky_relu(node: Node, x: Value, dtype: str) -> Value:
    return activations.leaky_relu(node.builder, x, float(node.attribute("alpha", 0.01)), dtype)


def _above_zero(node: Node, x: Value) -> Value:
    return floats.clamp(node.builder, x, 0.0, math.inf)


def exponential_unit(node: Node, x: Value, dtype: str) -> Value:
    op, step = node.operator.op, float_step(node)
    alpha = node.attribute("alpha", 1.6732632423543772 if op == "Selu" else 1.0)
    supported(op != "Celu" or alpha > 0, "its alpha is not positive")
    if op != "Selu":
        return activations.elu(node.builder, x, dtype, alpha, 1 / alpha if op == "Celu" else 1.0)
    gamma = node.attribute("gamma", 1.0507009873554805)
    return step("fmul", activations.elu(node.builder, x, "f32", alpha), gamma, dtype)


def hard_sigmoid(node: Node, x: Value, dtype: str) -> Value:
    line = node.attribute("alpha", 0.2), node.attribute("beta", 0.5)
    return activations.hard_sigmoid(node.builder, x, dtype, *line)


def swish(node: Node, x: Value, dtype: str) -> Value:
    step = float_step(node)
    return step(
        "fmul", x, activations.sigmoid(node.builder, step("fmul", x, node.attribute("alpha", 1.0))), dtype
    )


def softplus(node: Node, x: Value, dtype: str) -> Value:
    e, step = node.builder, float_step(node)
    small = step("fexp", floats.negate(e, floats.absolute(e, x)))
    rounded = step("fadd", small, 1.0)
    # What the sum lost is added back, so that the logarithm keeps a tiny term.
    lost = step("fdiv", step("fsub", small, step("fsub", rounded, 1.0)), rounded)
    return step("fadd", _above_zero(node, x), step("fadd", step("flog", rounded), lost), dtype)


def mish(node: Node, x: Value, dtype: str) -> Value:
    step = float_step(node)
    return step("fmul", x, step("ftanh", softplus(node, x, "f32")), dtype)


def softsign(node: Node, x: Value, dtype: str) -> Value:
    step = float_step(node)
    return step("fdiv", x, step("fadd", floats.absolute(node.builder, x), 1.0), dtype)


def thresholded_relu(node: Node, x: Value, dtype: str) -> Value:
    return floats.cast(node.builder, _kept(node, x, GREATER, node.attribute("alpha", 1.0), x), dtype)


def shrink(node: Node, x: Value, dtype: str) -> Value:
    step, bias, limit = float_step(node), node.attribute("bias", 0.0), node.attribute("lambd", 0.5)
    supported(limit >= 0, "its lambd is negative")
    above = _kept(node, x, GREATER, limit, step("fsub", x, bias))
    return step("fadd", above, _kept(node, x, LESS, -limit, step("fadd", x, bias)), dtype)


def _kept(node: Node, x: Value, outcome: int, limit: float, kept: Value) -> Value:
    """`kept` where `x` compares so with the limit, and else 0."""
    holds = float_step(node)("fcmp", x, limit, "u8", holds=outcome)
    return floats.select(node.builder, holds, kept, floats.constant(node.builder, np.zeros(1), kept.dtype))


_WIDE = {"Exp": "fexp", "Reciprocal": "frecip"}
_NARROW = {"Log": "flog", "Sqrt": "fsqrt", "Erf": "ferf", "Tanh": "ftanh"}
_ROUNDINGS = {"Floor": "rtm", "Ceil": "rtp", "Round": "rne"}
LOWERINGS = {
    **{op: of_floats(partial(primitive, name), wide=True) for op, name in _WIDE.items()},
    **{op: of_floats(partial(primitive, name)) for op, name in _NARROW.items()},
    **{op: of_floats(partial(to_whole, rmode)) for op, rmode in _ROUNDINGS.items()},
    "Sin": of_floats(lambda node, x, dtype: activations.sine(node.builder, x, dtype)),
    "Cos": of_floats(lambda node, x, dtype: activations.sine(node.builder, x, dtype, cosine=True)),
    "Relu": Lowering(clip),
    "Clip": Lowering(clip),
    "PRelu": Lowering(parametric_relu),
    "LeakyRelu": of_floats(leaky_relu, "alpha"),
    "ThresholdedRelu": of_floats(thresholded_relu, "alpha"),
    "Elu": of_floats(exponential_unit, "alpha"),
    "Celu": of_floats(exponential_unit, "alpha"),
    "Selu": of_floats(exponential_unit, "alpha", "gamma"),
    "Sigmoid": of_floats(lambda node, x, dtype: activations.sigmoid(node.builder, x, dtype)),
    "HardSigmoid": of_floats(hard_sigmoid, "alpha", "beta"),
    "HardSwish": of_floats(lambda node, x, dtype: activations.hard_swish(node.builder, x, dtype)),
    "Swish": of_floats(swish, "alpha"),
    "Softplus": of_floats(softplus),
    "Softsign": of_floats(softsign),
    "Mish": of_floats(mish),
    "Shrink": of_floats(shrink, "bias", "lambd"),
}
