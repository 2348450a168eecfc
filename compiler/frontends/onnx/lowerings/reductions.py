"""Reductions, the position of an extreme, and running sums. Float sums work in f32, and stay so."""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.operands import check_int32, float_step, float_type, is_real
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library import integers
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.floats.elementwise import EQUAL
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import layout, pooling
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.pto.ir import Value

_KINDS = ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")
_LARGEST = float(np.finfo(np.float32).max)


def reduction(node: Node) -> Held:
    held, kind, rank = node.held(0), node.operator.op.removeprefix("Reduce"), node.input(0).rank
    named = node.integers(1, "axes") if node.has(1) else node.attribute("axes", ())
    axes = {resolve_axis(axis, rank) for axis in named}
    if not axes and not node.attribute("noop_with_empty_axes"):
        axes = set(range(rank))
    x, stored = held.value, [held.order.index(axis) for axis in axes]
    x = node.builder.reshape(x, x.shape or (1,))
    if is_real(node):
        dtype = float_type(node, [x], wide=kind not in ("Max", "Min"))
        return _without(node, held, axes, _of_floats(node, kind, x, stored, dtype))
    return _without(node, held, axes, _of_integers(node, kind, x, stored))


def _without(node: Node, held: Held, axes: set[int], result: Value) -> Held:
    if node.attribute("keepdims", 1):
        return Held(result, held.order)
    kept = [axis for axis in held.order if axis not in axes]
    return Held(result, tuple(map(sorted(kept).index, kept)))


def _of_floats(node: Node, kind: str, x: Value, axes: Sequence[int], dtype: str) -> Value:
    e, step = node.builder, float_step(node)
    if kind == "LogSumExp":
        # An infinite peak would leave NaN when it is taken from itself.
        peak = floats.clamp(e, reduce(e, "max", x, axes), -_LARGEST, _LARGEST, "f32")
        total = reduce(e, "sum", step("fexp", step("fsub", x, peak)), axes)
        return step("fadd", step("flog", total), peak, dtype)
    if kind in ("L2", "SumSquare"):
        x = step("fmul", x, x)
    if kind in ("L2", "LogSum"):
        return step("fsqrt" if kind == "L2" else "flog", reduce(e, "sum", x, axes, "f32"), None, dtype)
    fold = "sum" if kind in ("L1", "SumSquare") else kind.lower()
    return reduce(e, fold, floats.absolute(e, x) if kind == "L1" else x, axes, dtype)


def _of_integers(node: Node, kind: str, x: Value, axes: Sequence[int]) -> Value:
    e = node.builder
    if kind in ("Max", "Min"):
        return pooling.reduce(e, f"pool_{kind.lower()}", x, axes)
    supported(kind in ("Sum", "L1", "SumSquare"), "the accelerator has it only for floats")
    check_int32(node, lambda: _of_floats(node, kind, floats.cast(e, x, "f32"), axes, "f32"))
    terms = x if kind == "Sum" else integers.magnitude(e, x) if kind == "L1" else e.elementwise("mul", x, x)
    return pooling.reduce(e, "pool_sum", terms, axes)


def position_of_extreme(node: Node) -> Held:
    held, e = node.held(0), node.builder
    axis = resolve_axis(node.attribute("axis", 0), node.input(0).rank)
    x, along, kind = held.value, held.order.index(axis), node.operator.op.removeprefix("Arg").lower()
    if is_real(node):
        hits = float_step(node)("fcmp", x, reduce(e, kind, x, [along]), "i32", holds=EQUAL)
    else:
        hits = integers.compare(e, "eq", x, pooling.reduce(e, f"pool_{kind}", x, [along]), "i32")
    length, wants_last = x.shape[along], node.attribute("select_last_index")
    # A miss counts as 0, which is the end of the axis that no hit can lose to.
    places = np.arange(length, dtype=np.int32) - (0 if wants_last else length - 1)
    shape = [length if at == along else 1 for at in range(len(x.shape))]
    marked = e.elementwise("mul", hits, e.constant(places.reshape(shape)))
    best = pooling.reduce(e, "pool_max" if wants_last else "pool_min", marked, [along])
    return _without(node, held, {axis}, best if wants_last else e.elementwise("add", best, length - 1))


def cumulative_sum(node: Node) -> Held:
    held, e = node.held(0), node.builder
    require(node.input(1).elements == 1, "its axis is not a scalar")
    along = held.order.index(resolve_axis(node.integers(1, "axis")[0], node.input(0).rank))
    shape = held.value.shape
    x = e.reshape(held.value, (math.prod(shape[:along]), shape[along], math.prod(shape[along + 1 :])))
    if is_real(node):
        return Held(_running_sums(node, "fadd", floats.cast(e, x, "f32")), held.order)
    check_int32(node, lambda: _running_sums(node, "fadd", floats.cast(e, x, "f32")))
    return Held(_running_sums(node, "add", x), held.order)


def _running_sums(node: Node, add: str, x: Value) -> Value:
    """Along the middle axis of three, by adding shifted copies at doubling distances."""
    e, length = node.builder, x.shape[1]

    def shifted(x: Value, distance: int) -> Value:
        if distance >= length:
            return floats.constant(e, np.zeros(x.shape), x.dtype)
        backwards = node.attribute("reverse")
        part = layout.select_along(
            e, x, 1, range(distance, length) if backwards else range(length - distance)
        )
        return layout.pad(e, part, [(0, 0), (0, distance) if backwards else (distance, 0), (0, 0)], 0)

    x = shifted(x, 1) if node.attribute("exclusive") else x
    for doubling in range((length - 1).bit_length()):
        x = e.elementwise(add, x, shifted(x, 1 << doubling))
    return x


LOWERINGS = {
    **{f"Reduce{kind}": Lowering(reduction, ("axes", "keepdims", "noop_with_empty_axes")) for kind in _KINDS},
    "ArgMax": Lowering(position_of_extreme, ("axis", "keepdims", "select_last_index")),
    "ArgMin": Lowering(position_of_extreme, ("axis", "keepdims", "select_last_index")),
    "CumSum": Lowering(cumulative_sum, ("exclusive", "reverse")),
}
