"""Look-ups by index. Run-time indices are checked, and then followed by a hardware loop."""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.operands import is_real
from tilewright.compiler.frontends.onnx.registry import Lowering, Result
from tilewright.compiler.library import integers
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.quantized import layout, pooling
from tilewright.compiler.refusals import require, resolve_axis
from tilewright.isa.pto.ir import Value, dense_strides
from tilewright.isa.pto.scalars import weighted_sum

# Beyond this many, a loop makes a smaller program than a copy for each.
_MOST_UNROLLED = 256


def gather(node: Node) -> Result:
    table, e = node.input(0), node.builder
    axis = resolve_axis(node.attribute("axis", 0), table.rank)
    outer, length, inner = (
        math.prod(table.shape[:axis]),
        table.shape[axis],
        math.prod(table.shape[axis + 1 :]),
    )
    indices = _checked(node, e.reshape(node.value(1), (node.input(1).elements,)), [length])
    known = e.data(indices)
    if known is not None and (
        known.size <= _MOST_UNROLLED or np.ptp(np.diff(known)) == 0 != known[1] - known[0]
    ):
        if node.input(1).rank == 1:
            held = node.held(0)
            return Held(layout.take(e, held.value, held.order.index(axis), known.tolist()), held.order)
        return layout.take(e, node.value(0), axis, known.tolist())
    return _rows(node, e.elementwise("mul", indices, inner), outer, length * inner, inner)


def gather_elements(node: Node) -> Value:
    table, e, shape = node.input(0), node.builder, node.input(1).shape
    axis, strides = resolve_axis(node.attribute("axis", 0), table.rank), dense_strides(table.shape)
    fits = len(shape) == table.rank and all(a == axis or n <= table.shape[a] for a, n in enumerate(shape))
    require(fits, f"its indices of shape {list(shape)} do not fit its data of shape {list(table.shape)}")
    others = [0 if at == axis else stride for at, stride in enumerate(strides)]
    starts = e.constant(np.tensordot(others, np.indices(shape), 1).astype(np.int32))
    steps = e.elementwise("mul", _checked(node, node.value(1), [table.shape[axis]]), strides[axis])
    return _rows(node, e.elementwise("add", steps, starts), 1, 0, 1)


def gather_slices(node: Node) -> Value:
    table, e, shape = node.input(0), node.builder, node.input(1).shape
    first, depth = node.attribute("batch_dims", 0), shape[-1]
    require(first >= 0 and shape[:first] == table.shape[:first], "its data and indices differ in their batch")
    batch, strides = math.prod(shape[:first]), dense_strides(table.shape)[first : first + depth]
    indices = e.reshape(node.value(1), (batch, math.prod(shape[first:-1]), depth))
    steps = floats.apply(
        e,
        "mul",
        _checked(node, indices, table.shape[first : first + depth]),
        floats.constant(e, strides, "i32"),
    )
    starts = floats.constant(e, np.arange(batch).reshape(-1, 1, 1) * (table.elements // batch), "i32")
    return _rows(
        node, e.elementwise("add", pooling.reduce(e, "pool_sum", steps, [2]), starts), 1, 0, strides[-1]
    )


def _checked(node: Node, indices: Value, lengths: Sequence[int]) -> Value:
    """Counted from the start. `lengths` has one entry, or one for each along the last axis."""
    e, sizes = node.builder, floats.constant(node.builder, lengths, "i32")
    wrapped = e.elementwise("add", indices, floats.apply(e, "and", e.elementwise("shr", indices, 31), sizes))
    limits = layout.with_rank(e, integers.cast(e, sizes, "u32"), len(indices.shape))
    outside = integers.compare(e, "ge", integers.cast(e, wrapped, "u32"), limits)
    problem = f"has an index outside its table of {' x '.join(map(str, lengths))} entries"
    if (known := e.data(outside)) is None:
        e.check_none(outside, problem)
    else:
        require(not known.any(), f"it {problem}")
    return wrapped


def _rows(node: Node, places: Value, outer: int, stride: int, inner: int) -> Value:
    """For each place, `outer` runs of `inner` elements of the table, which lie `stride` apart."""
    e, count = node.builder, places.type.elements
    is_weight = is_real(node) and node.input(0).data is not None and e.machine.arch.floats
    table = node.value(0, dtype=node.result_type() if is_weight else "")
    result = e.variable((outer, count, inner), table.dtype)
    node.note("loop", f"hardware, {count:,} look-ups")
    with e.loop(count) as at:
        place = e.as_scalar(e.read(places, (1,), at))
        row = e.read(table, (outer, inner), place, (stride, 1))
        e.write(row, result, weighted_sum((at, inner)), (count * inner, 1))
    return e.settle(result)


LOWERINGS = {
    "Gather": Lowering(gather, ("axis",)),
    "GatherElements": Lowering(gather_elements, ("axis",)),
    "GatherND": Lowering(gather_slices, ("batch_dims",)),
}
