"""Lines up the operands of an element-wise operator, and picks the type of its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.compiler.frontends.groups.graph import REALS
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node, check_fits_fp16
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.refusals import supported
from tilewright.isa.dtypes import FLOATS
from tilewright.isa.pto.ir import Value

# With a larger constant, such as a mask's, an ordinary fp16 operand could give an infinite result.
_ORDINARY = 2.0**14
# Short of 2**31 by more than an estimate in f32 can be wrong.
_INT32_REACH = 2.0**31 - 2.0**21


@dataclass(frozen=True)
class Operands:
    """`values` have the result's rank, and their axes in `order`."""

    values: Sequence[Value]
    order: tuple[int, ...]

    def give(self, result: Value) -> Held:
        return Held(result, self.order)


def leading_order(node: Node, indices: Sequence[int]) -> tuple[int, ...]:
    """That of the largest operand, so that the least is copied. A layer's order beats the model's own."""
    rank = node.output.rank
    orders = [
        (node.input(index).elements, node.held(index).order)
        for index in indices
        if node.input(index).data is None and node.input(index).rank == rank
    ]
    return max(orders)[1] if orders else tuple(range(rank))


def aligned(node: Node, *indices: int) -> Operands:
    """By default of all the inputs."""
    chosen = indices or range(len(node.operator.inputs))
    order, values = leading_order(node, chosen), []
    for index in chosen:
        lead = len(order) - node.input(index).rank
        shape = (1,) * lead + node.input(index).shape
        value = node.value(index, [axis - lead for axis in order if axis >= lead])
        values.append(node.builder.reshape(value, [shape[axis] for axis in order] or (1,)))
    return Operands(values, order)


def float_type(node: Node, values: Sequence[Value], *, wide: bool = False, bounded: bool = False) -> str:
    """The declared type at the model's edge; else that of the run-time operands, or f32 if it must be `wide`.

    The size of a constant operand plays no part in a `bounded` result.
    """
    reals = [(value.dtype, node.builder.data(value)) for value in values if value.dtype in FLOATS]
    types = {dtype for dtype, data in reals if data is None}
    for data in (data for _, data in reals if data is not None and "f16" in types and not bounded):
        if node.dtype == "f16":
            check_fits_fp16(data, "its constant")
        wide = wide or bool((np.isfinite(data) & (np.abs(data) > _ORDINARY)).any())
    if node.output.name in node.graph.outputs and node.output.dtype in FLOATS:
        return node.output.dtype
    return types.pop() if len(types) == 1 and not wide else "f32"


def is_real(node: Node, index: int = 0) -> bool:
    return node.input(index).dtype in REALS


def number(node: Node, x: Value) -> Value | float:
    """A float constant of one element needs no memory."""
    data = node.builder.data(x)
    return float(data.item()) if data is not None and data.size == 1 else x


def float_step(node: Node) -> Callable[..., Value]:
    """Gives `step(name, a, b=None, dtype="f32", **attributes)`, which emits one float primitive."""

    def step(
        name: str, a: Value | float, b: Value | float | None = None, dtype: str = "f32", **attributes: object
    ) -> Value:
        other = number(node, b) if isinstance(a, Value) and isinstance(b, Value) else b
        return floats.apply(node.builder, name, a, other, dtype, **attributes)

    return step


def check_int32(node: Node, estimate: Callable[[], Value]) -> None:
    """An int64 result is held in 32 bits, so the run must stop if its `estimate` in f32 outgrows them."""
    if node.output.dtype == "i64":
        e = node.builder
        supported(e.machine.arch.floats, "its int64 result could outgrow 32 bits unseen")
        size = floats.absolute(e, estimate())
        beyond = floats.apply(e, "fcmp", size, _INT32_REACH, "u8", holds=floats.GREATER | floats.UNORDERED)
        e.check_none(beyond, "has an int64 result that does not fit the accelerator's 32 bits")
