"""Pools and reductions of tensors: by the pooling instructions, on the array, or in loops."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby

import numpy as np

from tilewright.compiler.frontends.pto.candidates import Candidate, cheapest
from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library import integers
from tilewright.compiler.library import tensor_forms as forms
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import apply
from tilewright.compiler.library.floats.pools import average_pool, max_pool
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import matrix, pooling
from tilewright.compiler.library.quantized.scaling import limits, reach, rescale
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import NotExact
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Op, Value
from tilewright.isa.pto.scalars import weighted_sum

_BY_LOOPS = "loops, folding one slice at a time"


def _pool(e: Emitter, op: Op, operands: Operands) -> Value:
    if forms.on_floats(e, op):
        return forms.from_nhwc(e, op, _float_pool(e, op, forms.to_nhwc(e, op, operands["x"])))
    x = forms.to_nhwc(e, op, operands["x"])
    candidates: dict[str, Candidate] = {"direct": _pool_directly}
    if op.name == "avg_pool" and item_bytes(x.dtype) == 1:
        candidates["library, as a depthwise convolution with ones"] = _pool_on_array
    folded = cheapest(e, op, [x], candidates | {_BY_LOOPS: _pool_in_loops})
    return forms.from_nhwc(e, op, _mean(e, op, x, folded) if op.name == "avg_pool" else folded)


def _float_pool(e: Emitter, op: Op, x: Value) -> Value:
    e.note("lowering", "direct")
    pool = average_pool if op.name == "avg_pool" else max_pool
    return pool(e, x, *forms.slides(op, x, op.attributes["window"]))


def _windows(op: Op, x: Value) -> tuple[Slide, Slide, str]:
    """With the narrowest type that holds each window's fold."""
    rows, columns = (slide.trimmed() for slide in forms.slides(op, x, op.attributes["window"]))
    if op.name == "avg_pool" and item_bytes(x.dtype) < 4:
        with suppress(NotExact):
            return rows, columns, pooling.sum_type(x.dtype, rows.kernel * columns.kernel)
    return rows, columns, op.attributes.get("accum_dtype", x.dtype)


def _pool_directly(e: Emitter, op: Op, x: Value) -> Value:
    return pooling.pool(e, "pool_sum" if op.name == "avg_pool" else "pool_max", x, *_windows(op, x))


def _pool_on_array(e: Emitter, op: Op, x: Value) -> Value:
    rows, columns, dtype = _windows(op, x)
    ones = e.constant(np.ones((rows.kernel, columns.kernel, 1, x.shape[3]), np.int8), "ones")
    drained = "i16" if dtype == "i16" else "i32"
    sums = matrix.conv2d(e, x, ones, rows, columns, matrix.Arithmetic(bounds=limits(drained), dtype=drained))
    return integers.cast(e, sums, dtype)


def _pool_in_loops(e: Emitter, op: Op, x: Value) -> Value:
    rows, columns, dtype = _windows(op, x)
    name, neutral = ("add", 0) if op.name == "avg_pool" else ("max", limits(dtype)[0])
    read_tap = forms.tap_reader(e, integers.cast(e, x, dtype), rows, columns, neutral)
    total = e.variable((x.shape[0], rows.positions, columns.positions, x.shape[3]), dtype, neutral)
    return forms.fold_in_loops(e, name, total, [rows.kernel, columns.kernel], read_tap)


def _mean(e: Emitter, op: Op, x: Value, sums: Value) -> Value:
    """Each sum over its window's count, with ties away from zero."""
    covered = (slide.coverage() for slide in _windows(op, x)[:2])
    counts = np.outer(*(axis if np.ptp(axis) else axis[:1] for axis in covered))[None, :, :, None]
    most, shift = int(counts.max()), 29 + int(counts.min()).bit_length()
    # The error of a reciprocal that is rounded up must not bridge the gap between a quotient and a tie.
    if 2 * most * most * reach(x.dtype, 0) < 1 << shift and most * reach(x.dtype, 0) < 1 << 31:
        reciprocals = (-(-(1 << shift) // counts)).astype(np.int32)
        multiplier = e.constant(reciprocals) if counts.size > 1 else int(reciprocals.flat[0])
        return rescale(e, sums, multiplier, shift, "away", dtype=x.dtype)
    sums = integers.cast(e, sums, "u32" if sums.dtype == "u32" else "i32")
    size = integers.cast(e, integers.magnitude(e, sums), "u32")
    quotient, rest = integers.divide(e, size, e.constant(counts.astype(np.uint32)), floor=False)
    rounds_up = integers.compare(e, "ge", rest, e.constant(((counts + 1) // 2).astype(np.uint32)), "u32")
    mean = integers.cast(e, e.elementwise("add", quotient, rounds_up), sums.dtype)
    if sums.dtype == "i32":
        signs = e.elementwise("shr", sums, 31)
        mean = e.elementwise("sub", e.elementwise("xor", mean, signs), signs)
    return integers.cast(e, mean, x.dtype)


def _reduce(e: Emitter, op: Op, operands: Operands) -> Value:
    x, result = operands["x"], op.result.type
    if forms.on_floats(e, op):
        return e.reshape(_float_reduce(e, op, x), result.shape)
    candidates: dict[str, Candidate] = {"direct": _reduce_directly}
    if x.type.elements > result.elements:
        if op.name == "reduce_sum" and item_bytes(x.dtype) == 1:
            candidates["library, as a product with ones on the array"] = _reduce_on_array
        candidates[_BY_LOOPS] = _reduce_in_loops
    folded = cheapest(e, op, [e.reshape(x, x.shape or (1,))], candidates)
    return e.reshape(integers.cast(e, folded, result.dtype), result.shape)


def _float_reduce(e: Emitter, op: Op, x: Value) -> Value:
    e.note("lowering", "direct")
    if x.type.elements == op.result.type.elements:
        # There is nothing to fold, but a NaN must still become the canonical one.
        return apply(e, "fcvt", x, None, op.result.type.dtype, rmode="rne")
    return reduce(e, op.name.removeprefix("reduce_"), x, op.attributes["axes"], op.result.type.dtype)


def _reduce_directly(e: Emitter, op: Op, x: Value) -> Value:
    name = "pool_sum" if op.name == "reduce_sum" else "pool_max"
    return pooling.reduce(e, name, x, op.attributes["axes"], op.result.type.dtype)


def _reduce_on_array(e: Emitter, op: Op, x: Value) -> Value:
    def fold(x: Value) -> Value:
        outer, length, inner = x.shape
        if item_bytes(x.dtype) > 1:
            return pooling.reduce(e, "pool_sum", x, [1])
        ones = e.constant(np.ones((1, length, 1) if inner == 1 else (1, 1, length), np.int8), "ones")
        factors = (e.reshape(x, (1, outer, length)), ones) if inner == 1 else (ones, x)
        return matrix.matmul(e, *factors, matrix.Arithmetic())

    return _by_runs(e, op, x, fold)


def _reduce_in_loops(e: Emitter, op: Op, x: Value) -> Value:
    dtype = op.result.type.dtype
    name, neutral = ("add", 0) if op.name == "reduce_sum" else ("max", limits(dtype)[0])

    def fold(x: Value) -> Value:
        outer, length, inner = x.shape
        return forms.fold_in_loops(
            e,
            name,
            e.variable((outer, inner), dtype, neutral),
            [length],
            lambda index: integers.cast(
                e, e.read(x, (outer, inner), weighted_sum((index, inner)), (length * inner, 1)), dtype
            ),
        )

    return _by_runs(e, op, x, fold)


def _by_runs(e: Emitter, op: Op, x: Value, fold: Callable[[Value], Value]) -> Value:
    """`fold` gets each run of adjacent folded axes as the middle one of three."""
    wide = [(axis in op.attributes["axes"], size) for axis, size in enumerate(x.shape) if size > 1]
    outer = 1
    for folded, run in groupby(wide, key=lambda axis: axis[0]):
        length = math.prod(size for _, size in run)
        if folded:
            x = fold(e.reshape(x, (outer, length, x.type.elements // (outer * length))))
        else:
            outer *= length
    return x


RULES: dict[str, Rule] = {"max_pool": _pool, "avg_pool": _pool, "reduce_sum": _reduce, "reduce_max": _reduce}
