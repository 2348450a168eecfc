"""Pools and reductions of tensors."""

import math
from functools import reduce

import numpy as np

from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.float_order import FOLD_PIECE


def _max_pool(call: Call) -> Array:
    x = numbers.to_nhwc(call)
    best = np.full(numbers.nhwc_result(call), np.nan if numbers.is_float(call) else x.min(), x.dtype)
    for _, pixels, values in numbers.taps(call, x, call.attributes["window"]):
        best[pixels] = numbers.larger(best[pixels], values)
    return numbers.from_nhwc(call, best)


def _avg_pool(call: Call) -> Array:
    x, shape = numbers.to_nhwc(call), numbers.nhwc_result(call)
    # A sum that begins at -0 begins, in effect, at its first term.
    sums, counts = np.full(shape, -0.0, x.dtype), np.zeros((1, *shape[1:3], 1), np.int64)
    for _, pixels, values in numbers.taps(call, x, call.attributes["window"]):
        sums[pixels] += values
        counts[pixels] += 1
    if numbers.is_float(call):
        sums = _large_window_sums(call, x) if math.prod(call.attributes["window"]) > FOLD_PIECE else sums
        return numbers.from_nhwc(call, sums / counts.astype(np.float32))
    sums = sums.astype(DTYPES[call.attributes["accum_dtype"]]).astype(np.int64)
    return numbers.from_nhwc(call, np.sign(sums) * ((np.abs(sums) + counts // 2) // counts))


def _large_window_sums(call: Call, x: Array) -> Array:
    window, shape = call.attributes["window"], numbers.nhwc_result(call)
    if tuple(window) == x.shape[1:3] and not any(call.attributes["padding"]):
        return numbers.float_sum(x, [1, 2])
    across, sums = np.full((*x.shape[:2], *shape[2:]), -0.0, x.dtype), np.full(shape, -0.0, x.dtype)
    for _, results, columns in numbers.taps_along(call, x, window, 1):
        across[:, :, results] += x[:, :, columns]
    for _, results, rows in numbers.taps_along(call, x, window, 0):
        sums[:, results] += across[:, rows]
    return sums


def _terms(call: Call) -> Array:
    """One row for each index of the folded axes, in row-major order."""
    axes = call.attributes["axes"]
    return np.moveaxis(numbers.widened(call, "x"), axes, range(len(axes))).reshape(-1, *call.type.shape)


def _reduce_sum(call: Call) -> Array:
    if not numbers.is_float(call):
        return numbers.narrowed(call, _terms(call).sum(0))
    sums = numbers.float_sum(numbers.widened(call, "x"), call.attributes["axes"])
    return numbers.narrowed(call, sums.reshape(call.type.shape))


def _reduce_max(call: Call) -> Array:
    terms = _terms(call)
    return numbers.narrowed(call, reduce(numbers.larger, terms) if numbers.is_float(call) else terms.max(0))


SEMANTICS: dict[str, Semantics] = {
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "reduce_sum": _reduce_sum,
    "reduce_max": _reduce_max,
}
