"""Arithmetic with broadcasting, on floats and on integers."""

from functools import partial, reduce

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.operands import (
    aligned,
    check_int32,
    float_step,
    float_type,
    is_real,
    number,
)
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library import integers
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.floats.elementwise import EQUAL, GREATER, LESS
from tilewright.compiler.refusals import require, supported
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Value

_LARGEST_MULTIPLIED_POWER = 64


def fold(name: str, node: Node) -> Held:
    """Any number of operands, from left to right."""
    operands, e, step = aligned(node), node.builder, float_step(node)
    values, is_mean = list(operands.values), node.operator.op == "Mean"
    if not is_real(node):
        if name not in ("max", "min"):
            check_int32(
                node, lambda: reduce(partial(step, f"f{name}"), (floats.cast(e, x, "f32") for x in values))
            )
        return operands.give(reduce(partial(e.elementwise, name), values))
    # A square is on its way into a sum, and fp16 holds none beyond 255 squared.
    is_square = name == "mul" and values[0] == values[1]
    dtype = float_type(node, values, wide=is_square, bounded=name in ("max", "min"))
    if name != "sub":
        values.sort(key=lambda x: e.data(x) is not None)
    steps: list[tuple[str, Value | float]] = [(f"f{name}", x) for x in values[1:]]
    steps += [("fdiv", float(len(values)))] * is_mean
    total = values[0]
    for at, (primitive, other) in enumerate(steps, 1):
        total = step(primitive, total, other, dtype if at == len(steps) else "f32")
    return operands.give(total)


def divide(node: Node) -> Held:
    operands, e = aligned(node), node.builder
    x, y = operands.values
    if is_real(node):
        supported(node.operator.op == "Div", "the accelerator has no remainder of floats")
        divisor = e.data(y)
        grows = divisor is None or bool((np.abs(divisor) < 1).any())
        return operands.give(
            float_step(node)("fdiv", x, y, float_type(node, [x, y], wide=grows, bounded=True))
        )
    if (known := e.data(y)) is not None:
        require(known.all(), "it divides by zero")
    else:
        e.check_none(integers.compare(e, "eq", y, 0), "divides by zero")
    is_remainder = node.operator.op == "Mod"
    return operands.give(
        integers.divide(e, x, y, floor=is_remainder and not node.attribute("fmod"))[is_remainder]
    )


def power(node: Node) -> Held:
    operands, e, step = aligned(node), node.builder, float_step(node)
    x, y = operands.values
    exponent = number(node, y)
    whole = int(exponent) if isinstance(exponent, float) and exponent.is_integer() else 0
    if not is_real(node):
        supported(0 < whole <= _LARGEST_MULTIPLIED_POWER, "an integer's exponent must be a small constant")
        check_int32(node, lambda: _multiplied(node, "fmul", floats.cast(e, x, "f32"), whole))
        return operands.give(_multiplied(node, "mul", x, whole))
    if 0 < abs(whole) <= _LARGEST_MULTIPLIED_POWER:
        result = _multiplied(node, "fmul", x, abs(whole))
        result = step("frecip", result) if whole < 0 else result
    elif exponent in (0.5, -0.5):
        result = step("fsqrt" if exponent == 0.5 else "frsqrt", x)
    else:
        result = _by_logarithm(node, x, floats.cast(e, y, "f32"))
    return operands.give(floats.cast(e, result, float_type(node, [x], wide=True, bounded=True)))


def _multiplied(node: Node, name: str, x: Value, exponent: int) -> Value:
    result, dtype = x, "f32" if name == "fmul" else x.dtype
    for bit in f"{exponent:b}"[1:]:
        result = node.builder.elementwise(name, result, result, dtype)
        result = node.builder.elementwise(name, result, x, dtype) if bit == "1" else result
    return result


def _by_logarithm(node: Node, x: Value, y: Value) -> Value:
    e, step = node.builder, float_step(node)
    # From 2**24 on, every f32 is even.
    bounded = floats.clamp(e, y, -(2.0**24), 2.0**24)
    whole = floats.cast(e, bounded, "i32")
    is_whole = step("fcmp", floats.cast(e, whole, "f32"), bounded, "u8", holds=EQUAL)
    base = floats.cast(e, x, "f32")
    # A negative base keeps its sign under any other exponent, which makes the logarithm NaN.
    logarithm = step("flog", floats.select(e, is_whole, floats.absolute(e, base), base))
    is_one = floats.apply(
        e, "or", step("fcmp", y, 0.0, "u8", holds=EQUAL), step("fcmp", logarithm, 0.0, "u8", holds=EQUAL)
    )
    size = step("fexp", floats.select(e, is_one, floats.constant(e, [0.0]), step("fmul", logarithm, y)))
    negative = floats.apply(e, "and", step("fcmp", x, 0.0, "i32", holds=LESS), whole)
    return floats.select(e, negative, floats.negate(e, size), size)


def negate(node: Node) -> Held:
    operands = aligned(node)
    return operands.give(
        (floats.negate if is_real(node) else integers.negate)(node.builder, *operands.values)
    )


def absolute(node: Node) -> Held:
    operands = aligned(node)
    magnitude = floats.absolute if is_real(node) else integers.magnitude
    return operands.give(magnitude(node.builder, *operands.values))


def sign(node: Node) -> Held:
    operands, e, step = aligned(node), node.builder, float_step(node)
    (x,) = operands.values
    if not is_real(node):
        capped = e.elementwise("min", x, 1)
        return operands.give(capped if x.dtype[0] == "u" else e.elementwise("max", capped, -1))
    above, below = (step("fcmp", x, 0.0, "i8", holds=outcome) for outcome in (GREATER, LESS))
    signs = floats.cast(e, e.elementwise("sub", above, below), x.dtype)
    return operands.give(floats.select(e, step("fcmp", x, 0.0, "u8", holds=LESS | GREATER), signs, x))


def shift(node: Node) -> Held:
    """An amount that is negative or too large shifts every bit out."""
    operands, e, direction = aligned(node), node.builder, node.attribute("direction")
    require(direction in ("LEFT", "RIGHT"), "its direction is neither LEFT nor RIGHT")
    x, amount = operands.values
    bits = 8 * item_bytes(x.dtype)
    unsigned = integers.cast(e, amount, f"u{bits}")
    if direction == "RIGHT" and x.dtype[0] == "i":
        return operands.give(
            e.elementwise("shr", x, integers.cast(e, e.elementwise("min", unsigned, bits - 1), x.dtype))
        )
    supported(node.output.dtype != "i64", "its int64 result could outgrow 32 bits")
    shifted = e.elementwise("shl" if direction == "LEFT" else "shr", x, amount)
    return operands.give(e.elementwise("mul", shifted, integers.compare(e, "lt", unsigned, bits, x.dtype)))


_FOLDS = {"Add": "add", "Sub": "sub", "Mul": "mul", "Sum": "add", "Mean": "add", "Max": "max", "Min": "min"}
LOWERINGS = {
    **{op: Lowering(partial(fold, name)) for op, name in _FOLDS.items()},
    "Div": Lowering(divide),
    "Mod": Lowering(divide, ("fmod",)),
    "Pow": Lowering(power),
    "Neg": Lowering(negate),
    "Abs": Lowering(absolute),
    "Sign": Lowering(sign),
    "BitShift": Lowering(shift, ("direction",)),
}
