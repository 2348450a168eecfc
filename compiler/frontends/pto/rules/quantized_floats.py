"""The float primitives, and the steps of a chain of float sums."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.products import finish, fits_array, matmul, sum_products
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.isa.pto.ir import Op, Value, dense_strides
from tilewright.isa.pto.operations import FLOAT_LANE_NAMES, FLOAT_MATRIX_NAMES
from tilewright.isa.pto.scalars import Number, weighted_sum


def _lanes(e: Emitter, op: Op, operands: Operands) -> Value:
    if FLOAT_LANE_NAMES[op.name] != "reinterpret":
        e.need_floats()
    kind = op.result.type
    return e.emit(FLOAT_LANE_NAMES[op.name], kind.shape, kind.dtype, operands, **op.attributes)


def _matrix(e: Emitter, op: Op, operands: Operands) -> Value:
    e.need_floats()
    kind, given, x, w = op.result.type, op.attributes, operands["x"], operands["w"]
    bias = e.reshape(operands["bias"], kind.shape[-1:]) if "bias" in operands else None
    ending, start = (bias, kind.dtype, given["low"], given["high"]), operands.get("sums")
    if start and e.on_tiles and fits_array(x, w):
        rank, attributes = max(len(kind.shape), 3), {key: x for key, x in given.items() if key != "macs"}
        chained = {role: with_rank(e, operands[role], rank) for role in ("x", "w", "sums")}
        name, shape = FLOAT_MATRIX_NAMES[op.name], chained["sums"].shape
        return e.reshape(
            e.emit(name, shape, kind.dtype, chained | ({"bias": bias} if bias else {}), **attributes),
            kind.shape,
        )
    if start or not fits_array(x, w):
        e.note("lowering", "expansion into products and sums on the vector unit")
    if FLOAT_MATRIX_NAMES[op.name] == "fmatmul":
        return e.reshape(matmul(e, with_rank(e, x, 3), with_rank(e, w, 3), *ending, start), kind.shape)
    if start or not fits_array(x, w):
        sums = e.copy(start) if start else e.variable(kind.shape, "f32", 0)
        for tap in product(*map(range, w.shape[:2])):
            _add_tap(e, sums, x, w, tap, given)
        # Even a sum that no tap reaches passes through the clamp, which makes NaN canonical.
        return finish(e, e.elementwise("fmul", e.settle(sums), 1.0), *ending)
    attributes = {key: value for key, value in given.items() if key != "macs"}
    return e.emit(
        "fconv2d", kind.shape, kind.dtype, {"x": x, "w": w} | ({"bias": bias} if bias else {}), **attributes
    )


def _add_tap(
    e: Emitter, sums: Value, x: Value, w: Value, tap: tuple[int, ...], given: Mapping[str, Any]
) -> None:
    """Padding takes no part, so only the pixels at which the tap meets `x` are touched."""
    (depth, outputs), groups = w.shape[2:], given["groups"]
    own, into = dense_strides(x.shape), dense_strides(sums.shape)
    sizes, steps, source, target = [x.shape[0]], [own[0]], 0, 0
    for axis in (1, 2):
        stride = given["stride"][axis - 1]
        start = tap[axis - 1] * given["dilation"][axis - 1] - given["padding"][axis - 1]
        first, end = max(-(start // stride), 0), min(-((start - x.shape[axis]) // stride), sums.shape[axis])
        if first >= end:
            return
        sizes.append(end - first)
        steps.append(stride * own[axis])
        source, target = source + (start + first * stride) * own[axis], target + first * into[axis]
    pixels, kernel = sizes[0] * sizes[1] * sizes[2], (tap[0] * w.shape[1] + tap[1]) * depth * outputs

    def factors(channel: Number) -> tuple[Value, Value]:
        values = e.read(x, (*sizes, groups), weighted_sum((source, 1), (channel, 1)), (*steps, depth))
        weights = e.read(w, (1, groups, outputs // groups), weighted_sum((kernel, 1), (channel, outputs)))
        return e.reshape(values, (pixels, groups, 1)), weights

    earlier = e.read(sums, (*sizes, outputs), target, into)
    total = sum_products(e, (pixels, groups, outputs // groups), [depth], factors, earlier)
    e.write(e.reshape(total, earlier.shape), sums, target, into)


RULES: dict[str, Rule] = {
    **dict.fromkeys(FLOAT_LANE_NAMES, _lanes),
    **dict.fromkeys(FLOAT_MATRIX_NAMES, _matrix),
}
