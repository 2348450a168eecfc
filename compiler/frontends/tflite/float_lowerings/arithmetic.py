"""Element-wise operators of two or more float tensors."""

import math
from functools import partial

from tilewright.compiler.frontends.tflite.float_node import FloatLowering, FloatNode
from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_shape
from tilewright.compiler.frontends.tflite.lowerings.logic import COMPARISONS
from tilewright.compiler.library.floats.elementwise import OUTCOMES, apply, clamp
from tilewright.compiler.refusals import NotExact, require
from tilewright.isa.pto.ir import Value

_ROOTS = {0.5: "fsqrt", -0.5: "frsqrt", -1.0: "frecip"}
_HIGHEST_POWER = 8


def operands(node: FloatNode) -> tuple[Value, Value | float]:
    """A lone constant on the right becomes a number, which needs no load."""
    node.produces(broadcast_shape(node.input(0).shape, node.input(1).shape))
    a, b = node.real(0), node.real(1)
    data = node.builder.data(b)
    return a, float(data.item()) if data is not None and data.size == 1 else b


def binary(name: str, node: FloatNode) -> Value:
    a, b = operands(node)
    low, high = node.activation_range()
    if (low, high) == (-math.inf, math.inf):
        return apply(node.builder, name, a, b, node.result)
    return clamp(node.builder, apply(node.builder, name, a, b, "f32"), low, high, node.result)


def compare(holds: int, node: FloatNode) -> Value:
    return apply(node.builder, "fcmp", *operands(node), "u8", holds=holds)


def squared_difference(node: FloatNode) -> Value:
    difference = apply(node.builder, "fsub", *operands(node), "f32")
    return apply(node.builder, "fmul", difference, difference, node.result)


def power(node: FloatNode) -> Value:
    x, exponent = operands(node)
    if isinstance(exponent, float) and exponent in _ROOTS:
        return apply(node.builder, _ROOTS[exponent], x, None, node.result)
    if not isinstance(exponent, float) or exponent not in range(2, _HIGHEST_POWER + 1):
        raise NotExact(f"its exponent is not one constant: -1, -0.5, 0.5, or 2 to {_HIGHEST_POWER}")
    product = x
    for _ in range(int(exponent) - 2):
        product = apply(node.builder, "fmul", product, x, "f32")
    return apply(node.builder, "fmul", product, x, node.result)


def add_n(node: FloatNode) -> Value:
    shape, count = node.input(0).shape, len(node.inputs)
    require(all(node.input(index).shape == shape for index in range(count)), "its inputs' shapes differ")
    node.produces(shape)
    total = node.real(0)
    for index in range(1, count):
        total = apply(
            node.builder, "fadd", total, node.real(index), node.result if index == count - 1 else "f32"
        )
    return total


LOWERINGS: dict[str, FloatLowering] = {
    "ADD": partial(binary, "fadd"),
    "SUB": partial(binary, "fsub"),
    "MUL": partial(binary, "fmul"),
    "DIV": partial(binary, "fdiv"),
    "MAXIMUM": partial(binary, "fmax"),
    "MINIMUM": partial(binary, "fmin"),
    "SQUARED_DIFFERENCE": squared_difference,
    "POW": power,
    **{name: partial(compare, OUTCOMES[mode]) for name, mode in COMPARISONS.items()},
    "ADD_N": add_n,
}
