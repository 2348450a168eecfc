"""Element-wise operators of two tensors."""

import math
from functools import partial
from itertools import zip_longest

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization
from tilewright.compiler.library import integers
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.scaling import (
    Factor,
    reach,
    rescale,
    scaled_product,
    to_factor,
)
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value

_PLAIN_INTEGERS = ("i32", "i64")


def broadcast_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))[::-1]
    require(all(x == y or 1 in (x, y) for x, y in pairs), f"{list(a)} and {list(b)} do not broadcast")
    return tuple(max(pair) for pair in pairs)


def broadcast_operands(node: Node) -> tuple[Value, Value]:
    """The first two inputs at the result's rank."""
    shape = broadcast_shape(node.input(0).shape, node.input(1).shape)
    node.produces(shape)
    a, b = (layout.with_rank(node.builder, node.value(index), len(shape)) for index in (0, 1))
    return a, b


def add_or_sub(name: str, node: Node) -> Value:
    a, b = broadcast_operands(node)
    dtype = node.same_type(QUANTIZED + _PLAIN_INTEGERS, 0, 1)
    if dtype in _PLAIN_INTEGERS:
        return _plain(name, node, a, b)
    first, second, target = map(quantization, (node.input(0), node.input(1), node.output))
    # Both operands are brought to half the coarser scale, with this many bits of extra precision.
    extra_bits = 15 if dtype == "i16" else 20
    common = 2 * max(first.scale, second.scale)
    factor = to_factor(common / (2**extra_bits * target.scale))
    supported(factor.shift >= 31, "its output scale is too fine for its inputs")
    bounds = node.activation_bounds()

    if dtype == "i16":
        require(first.zero == second.zero == target.zero == 0, "16-bit values must have the zero point 0")
        binary = all(math.frexp(q.scale)[0] == 0.5 for q in (first, second, target))
        supported(not (binary and node.option("pot_scale_int16")), "it uses the power-of-two int16 kernel")
        first_term, second_term = (
            scaled_product(node.builder, value, 1 << extra_bits, to_factor(source.scale / common), "double")
            for value, source in ((a, first), (b, second))
        )
        total = node.builder.elementwise(name, first_term, second_term)
        return rescale(node.builder, total, *factor, "double", dtype=dtype, bounds=bounds)

    swapped = second.scale > first.scale
    if swapped:
        a, b, first, second = b, a, second, first
    finer = to_factor(second.scale / common)
    return node.builder.elementwise(
        "qadd",
        a,
        b,
        a_zero=first.zero,
        b_zero=second.zero,
        b_multiplier=finer.multiplier,
        b_shift=finer.shift,
        a_negate=int(name == "sub" and swapped),
        b_negate=int(name == "sub" and not swapped),
        multiplier=factor.multiplier,
        shift=factor.shift,
        rounding="double",
        zero=target.zero,
        low=bounds[0],
        high=bounds[1],
    )


def mul(node: Node) -> Value:
    a, b = broadcast_operands(node)
    dtype = node.same_type(QUANTIZED + _PLAIN_INTEGERS, 0, 1)
    if dtype in _PLAIN_INTEGERS:
        return _plain("mul", node, a, b)
    return quantized_product(node, a, b, dtype, quantization(node.output).zero, node.activation_bounds())


def quantized_product(
    node: Node, a: Value, b: Value, dtype: str, zero: int, bounds: tuple[int, int]
) -> Value:
    """`a * b` on the output's scale, where `a` and `b` are quantised as the first two inputs are."""
    first, second, target = map(quantization, (node.input(0), node.input(1), node.output))
    real = first.scale * second.scale / target.scale
    largest = reach(a.dtype, first.zero) * reach(b.dtype, second.zero)
    supported(largest < 2**31, "its products could overflow 32 bits")
    fraction, exponent = math.frexp(real)
    if exponent > 0 and largest << exponent >= 2**31:
        # A dead tensor has such a scale. The reference kernel shifts by the exponent's low bits, and wraps.
        e = node.builder
        product = scaled_product(e, a, b, Factor(1, 0), a_zero=first.zero, b_zero=second.zero)
        shifted = e.elementwise("shl", product, exponent % 32)
        return rescale(e, shifted, *to_factor(fraction), "double", dtype=dtype, zero=zero, bounds=bounds)
    factor = to_factor(real, largest)
    return node.builder.elementwise(
        "qmul",
        a,
        b,
        dtype,
        a_zero=first.zero,
        b_zero=second.zero,
        multiplier=factor.multiplier,
        shift=factor.shift,
        rounding="double",
        zero=zero,
        low=bounds[0],
        high=bounds[1],
    )


def squared_difference(node: Node) -> Value:
    b, operands = node.builder, broadcast_operands(node)
    if (dtype := node.same_type(("i8", "i32"), 0, 1)) == "i32":
        difference = b.elementwise("sub", *operands)
        return b.elementwise("mul", difference, difference)
    *sources, target = map(quantization, (node.input(0), node.input(1), node.output))
    extra_bits, common = 7, 2 * max(source.scale for source in sources)
    first, second = (
        rescale(
            b, rescale(b, x, 1 << extra_bits, a_zero=source.zero), *to_factor(source.scale / common), "double"
        )
        for x, source in zip(operands, sources, strict=True)
    )
    difference = b.elementwise("sub", first, second)
    factor = to_factor(common**2 / (4**extra_bits * target.scale), (1 << 15) ** 2)
    return scaled_product(b, difference, difference, factor, "double", dtype=dtype, zero=target.zero)


def floor_div_or_mod(node: Node) -> Value:
    e, (x, y) = node.builder, broadcast_operands(node)
    dtype, wanted = node.same_type(_PLAIN_INTEGERS, 0, 1), node.operator.name == "FLOOR_MOD"
    dividend, divisor = e.data(x), e.data(y)
    require(divisor is None or divisor.all(), "it divides by zero")
    if dividend is not None and divisor is not None:
        return e.constant(np.divmod(dividend, divisor)[wanted])
    supported(dtype == "i32", "its elements have 64 bits")
    if divisor is None:
        e.check_none(integers.compare(e, "eq", y, 0), "divides by zero")
    return integers.divide(e, x, y, floor=True)[wanted]


def extreme(name: str, node: Node) -> Value:
    """The reference kernels compare the stored integers, whatever their scales."""
    a, b = broadcast_operands(node)
    node.same_type(QUANTIZED + _PLAIN_INTEGERS, 0, 1)
    return _plain(name, node, a, b)


def _plain(name: str, node: Node, a: Value, b: Value) -> Value:
    supported(not node.option("fused_activation_function"), "it fuses an activation with plain integers")
    data = node.builder.data(b)
    return node.builder.elementwise(name, a, int(data.item()) if data is not None and data.size == 1 else b)


LOWERINGS: dict[str, Lowering] = {
    "ADD": partial(add_or_sub, "add"),
    "SUB": partial(add_or_sub, "sub"),
    "MUL": mul,
    "SQUARED_DIFFERENCE": squared_difference,
    "FLOOR_DIV": floor_div_or_mod,
    "FLOOR_MOD": floor_div_or_mod,
    "MAXIMUM": partial(extreme, "max"),
    "MINIMUM": partial(extreme, "min"),
}
