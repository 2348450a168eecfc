"""Comparisons, truth values and selection. A truth value is a u8 of 0 or 1."""

from functools import partial

from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_operands, broadcast_shape
from tilewright.compiler.frontends.tflite.lowerings.pooling import reduced_axes
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization
from tilewright.compiler.library import integers
from tilewright.compiler.library.floats.elementwise import select
from tilewright.compiler.library.quantized import layout, pooling
from tilewright.compiler.library.quantized.scaling import rescale, to_factor
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value

COMPARISONS = {
    "EQUAL": "eq",
    "NOT_EQUAL": "ne",
    "LESS": "lt",
    "LESS_EQUAL": "le",
    "GREATER": "gt",
    "GREATER_EQUAL": "ge",
}


def compare(mode: str, node: Node) -> Value:
    b, (x, y), dtype = node.builder, broadcast_operands(node), node.input(0).dtype
    usable = dtype == node.input(1).dtype and dtype in ("i8", "u8", "i16", "i32", "i64", "bool")
    supported(usable, f"the accelerator has no form of it for {dtype}")
    if dtype in ("i8", "u8"):
        # Each side becomes its real value, with 8 fraction bits.
        sources = [quantization(node.input(at)) for at in range(2)]
        supported(max(source.scale for source in sources) < 1, "an input's scale is 1 or more")
        x, y = (
            rescale(b, rescale(b, value, 256, a_zero=source.zero), *to_factor(source.scale), "double")
            for value, source in zip((x, y), sources, strict=True)
        )
    return integers.compare(b, mode, x, y)


def logical(name: str, node: Node) -> Value:
    operands = broadcast_operands(node)
    node.same_type(("bool",), 0, 1)
    return node.builder.elementwise(name, *operands)


def logical_not(node: Node) -> Value:
    node.produces(node.input(0).shape)
    node.same_type(("bool",), 0)
    return node.builder.elementwise("xor", node.value(0), 1)


def any_or_all(name: str, node: Node) -> Value:
    axes = reduced_axes(node)
    node.same_type(("bool",), 0)
    return pooling.reduce(node.builder, name, node.value(0), axes)


def choose(node: Node) -> Value:
    """The stored integers are chosen, whatever their scales."""
    b, flags, shape = node.builder, node.value(0), broadcast_shape(node.input(1).shape, node.input(2).shape)
    require(node.input(0).dtype == "bool", "its condition is not bool")
    if node.operator.name == "SELECT" and len(node.input(0).shape) == 1:
        flags = b.reshape(flags, flags.shape + (1,) * (len(shape) - 1))
    node.produces(shape := broadcast_shape(shape, flags.shape if node.input(0).shape else ()))
    supported(node.same_type(None, 1, 2) != "i64", "its elements have 64 bits")
    return select(
        b, *(layout.with_rank(b, x, max(len(shape), 1)) for x in (flags, node.value(1), node.value(2)))
    )


LOWERINGS: dict[str, Lowering] = {
    **{name: partial(compare, mode) for name, mode in COMPARISONS.items()},
    "LOGICAL_AND": partial(logical, "and"),
    "LOGICAL_OR": partial(logical, "or"),
    "LOGICAL_NOT": logical_not,
    "REDUCE_ANY": partial(any_or_all, "pool_max"),
    "REDUCE_ALL": partial(any_or_all, "pool_min"),
    "SELECT": choose,
    "SELECT_V2": choose,
}
