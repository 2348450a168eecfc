"""Mathematical functions of one quantised tensor."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization
from tilewright.compiler.frontends.tflite.real_functions import REAL_FUNCTIONS
from tilewright.compiler.library import integers
from tilewright.compiler.library.quantized import tables, wide_tables
from tilewright.compiler.library.quantized.scaling import limits, reach, rescale, to_factor
from tilewright.compiler.refusals import require, supported
from tilewright.golden.numerics import scale
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value

_ROOT_BITS = 20


def operand(node: Node, types: tuple[str, ...]) -> Value:
    node.produces(node.input(0).shape)
    if node.same_type(types, 0) == "i16" and node.output.scales:
        require(
            not any((*node.input(0).zeros, *node.output.zeros)), "16-bit values must have the zero point 0"
        )
    return node.value(0)


def tabulated(types: tuple[str, ...], node: Node) -> Value:
    x, function = operand(node, types), partial(REAL_FUNCTIONS[node.operator.name], node.operator.options)
    source, target = quantization(node.input(0)), quantization(node.output)
    supported(target.scale > 2**-30, "its output scale is too fine")
    if node.operator.name == "LOG":
        function = partial(_where_positive, function, target.scale * (limits(x.dtype)[0] - target.zero))
    if x.dtype == "i16":
        return wide_tables.interpolated(node.builder, x, wide_tables.sampled(function, source, target))
    return tables.tabulate(node.builder, x, tables.through_float(function, source, target))


def _where_positive(function: Callable[[Array], Array], otherwise: float, real: Array) -> Array:
    return np.where(real > 0, function(real), np.float32(otherwise))


def root(node: Node) -> Value:
    """The reference kernel rounds toward zero."""
    x, source, target = operand(node, ("i8",)), quantization(node.input(0)), quantization(node.output)

    def function(q: Array) -> Array:
        real = np.float32(source.scale) * np.maximum(q - source.zero, 0).astype(np.float32)
        return np.asarray(np.trunc(np.sqrt(real) / np.float32(target.scale)) + target.zero)

    return tables.tabulate(node.builder, x, function)


def sigmoidal(node: Node) -> Value:
    if node.input(0).dtype != "i16":
        return tabulated(("i8", "u8"), node)
    x, function = (
        operand(node, ("i16",)),
        wide_tables.tanh if node.operator.name == "TANH" else wide_tables.logistic,
    )
    supported(abs(quantization(node.output).scale * 2**15 - 1) < 1e-4, "its output scale is not 2 ** -15")
    return function(node.builder, x, quantization(node.input(0)).scale)


def absolute(node: Node) -> Value:
    b, x = node.builder, operand(node, (*QUANTIZED, "i32"))
    if not node.output.scales:
        return integers.magnitude(b, x)
    source, target = quantization(node.input(0)), quantization(node.output)
    factor = to_factor(
        float(np.float32(source.scale) / np.float32(target.scale)), reach(x.dtype, source.zero)
    )
    size = integers.magnitude(b, rescale(b, x, 1, a_zero=source.zero))
    return rescale(b, size, *factor, "double", dtype=x.dtype, zero=target.zero)


def negative(node: Node) -> Value:
    return integers.negate(node.builder, operand(node, ("i32", "i64")))


def reciprocal_root(node: Node) -> Value:
    """LiteRT refuses to run on a negative value. Here one gives what zero does."""
    if node.input(0).dtype == "i16":
        return _reciprocal_root_of_wide(node)
    x, source, target = operand(node, ("i8",)), quantization(node.input(0)), quantization(node.output)
    multiplier, shift = to_factor(
        1 / float(np.sqrt(np.float32(source.scale)) * np.float32(target.scale)) / 2**_ROOT_BITS
    )

    def function(q: Array) -> Array:
        roots = np.array([_fixed_reciprocal_root(int(value)) for value in q - source.zero])
        return np.where(q > source.zero, scale(roots, multiplier, shift, "double") + target.zero, 127)

    return tables.tabulate(node.builder, x, function)


def _reciprocal_root_of_wide(node: Node) -> Value:
    x, source, target = operand(node, ("i16",)), quantization(node.input(0)), quantization(node.output)
    function = partial(_where_positive, lambda real: 1 / np.sqrt(real), target.scale * 32767)
    return wide_tables.interpolated(node.builder, x, wide_tables.sampled(function, source, target))


def _fixed_reciprocal_root(value: int) -> int:
    """With 20 fraction bits, by five steps of Newton's method in Q3."""
    if value <= 1:
        return 1 << _ROOT_BITS

    def times(a: int, b: int) -> int:
        return (a * b + (1 << 30)) >> 31

    def raised(a: int, bits: int) -> int:
        return max(min(a << bits, 2**31 - 1), -(2**31))

    pairs = (31 - value.bit_length()) // 2 - 1
    half, estimate = value << 2 * pairs >> 2, 1 << 28
    for _ in range(5):
        cube = raised(times(times(estimate, estimate), estimate), 6)
        estimate = raised(times(3 << 27, estimate) - times(half, cube), 3)
    return int(scale(np.array(1), times(estimate, round(2**30.5)), 31 - _ROOT_BITS + 11 - pairs, "double"))


LOWERINGS: dict[str, Lowering] = {
    "LOGISTIC": sigmoidal,
    "TANH": sigmoidal,
    "ELU": partial(tabulated, ("i8",)),
    "EXP": partial(tabulated, ("i8", "i16")),
    "GELU": partial(tabulated, QUANTIZED),
    "LOG": partial(tabulated, ("i8", "i16")),
    "SQRT": root,
    "RSQRT": reciprocal_root,
    "ABS": absolute,
    "NEG": negative,
}
