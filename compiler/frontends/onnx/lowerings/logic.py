"""Comparisons, logic, selection and changes of type."""

import math
from functools import partial

from tilewright.compiler.frontends.groups.graph import REALS
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.operands import (
    aligned,
    check_int32,
    float_step,
    float_type,
    is_real,
)
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.frontends.onnx.types import HELD_AS
from tilewright.compiler.library import integers
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.floats.elementwise import EQUAL, GREATER, LESS, UNORDERED
from tilewright.compiler.refusals import supported

_COMPARISONS = {
    "Equal": ("eq", EQUAL),
    "Less": ("lt", LESS),
    "Greater": ("gt", GREATER),
    "LessOrEqual": ("le", LESS | EQUAL),
    "GreaterOrEqual": ("ge", GREATER | EQUAL),
}


def compare(node: Node) -> Held:
    operands, (mode, outcomes) = aligned(node), _COMPARISONS[node.operator.op]
    x, y = operands.values
    if is_real(node):
        return operands.give(float_step(node)("fcmp", x, y, "u8", holds=outcomes))
    return operands.give(integers.compare(node.builder, mode, x, y))


def bitwise(name: str, node: Node) -> Held:
    operands = aligned(node)
    x, y = operands.values
    return operands.give(node.builder.elementwise(name, x, y))


def invert(node: Node) -> Held:
    operands, e = aligned(node), node.builder
    (x,) = operands.values
    ones = integers.constant_like(e, x, 1 if node.operator.op == "Not" else -1)
    return operands.give(e.elementwise("xor", x, ones))


def is_nan(node: Node) -> Held:
    operands = aligned(node)
    return operands.give(float_step(node)("fcmp", operands.values[0], 0.0, "u8", holds=UNORDERED))


def is_infinite(node: Node) -> Held:
    operands = aligned(node)
    above, below = (
        float_step(node)("fcmp", operands.values[0], end, "u8", holds=EQUAL * bool(node.attribute(name, 1)))
        for name, end in (("detect_positive", math.inf), ("detect_negative", -math.inf))
    )
    return operands.give(node.builder.elementwise("or", above, below))


def where(node: Node) -> Held:
    operands = aligned(node)
    condition, x, y = operands.values
    if is_real(node, 1):
        dtype = float_type(node, [x, y])
        x, y = node.cast(x, dtype), node.cast(y, dtype)
    return operands.give(floats.select(node.builder, condition, x, y))


def cast(node: Node) -> Held:
    held, e = node.held(0), node.builder
    x, source, target = held.value, node.input(0).dtype, node.output.dtype
    supported((source, target) != ("u32", "i64"), "its int64 result could outgrow 32 bits")
    if target == "bool" and source in REALS:
        result = float_step(node)("fcmp", x, 0.0, "u8", holds=LESS | GREATER | UNORDERED)
    elif target == "bool":
        result = integers.nonzero(e, x)
    elif target == "f32" and source in REALS:
        # Every user of a float widens it for free.
        result = x
    else:
        if source in REALS:
            check_int32(node, lambda: x)
        result = floats.cast(e, x, HELD_AS[target])
    return Held(result, held.order)


LOWERINGS = {
    **dict.fromkeys(_COMPARISONS, Lowering(compare)),
    **{
        prefix + name: Lowering(partial(bitwise, name.lower()))
        for prefix in ("", "Bitwise")
        for name in ("And", "Or", "Xor")
    },
    "Not": Lowering(invert),
    "BitwiseNot": Lowering(invert),
    "IsNaN": Lowering(is_nan),
    "IsInf": Lowering(is_infinite, ("detect_positive", "detect_negative")),
    "Where": Lowering(where),
    # `saturate` and `round_mode` concern only 8-bit floats.
    "Cast": Lowering(cast, ("to", "saturate", "round_mode")),
    "CastLike": Lowering(cast, ("saturate", "round_mode")),
}
