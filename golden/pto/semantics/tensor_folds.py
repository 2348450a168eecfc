"""Pools and reductions of tensors."""

from functools import reduce

import numpy as np

from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.isa.dtypes import DTYPES, Array


def _max_pool(call: Call) -> Array:
    x = numbers.to_nhwc(call)
    best = np.full(numbers.nhwc_result(call), np.nan if numbers.is_float(call) else x.min(), x.dtype)
    for _, pixels, values in numbers.taps(call, x, call.attributes["window"]):
        best[pixels] = numbers.larger(best[pixels], values)
    return numbers.from_nhwc(call, best)


def _avg_pool(call: Call) -> Array:
    x, shape = numbers.to_nhwc(call), numbers.nhwc_result(call)
    sums, counts = np.zeros(shape, x.dtype), np.zeros((1, *shape[1:3], 1), np.int64)
    for _, pixels, values in numbers.taps(call, x, call.attributes["window"]):
        sums[pixels] += values
        counts[pixels] += 1
    if numbers.is_float(call):
        return numbers.from_nhwc(call, sums / counts.astype(np.float32))
    sums = sums.astype(DTYPES[call.attributes["accum_dtype"]]).astype(np.int64)
    return numbers.from_nhwc(call, np.sign(sums) * ((np.abs(sums) + counts // 2) // counts))


def _terms(call: Call) -> Array:
    """One row for each index of the folded axes, in row-major order."""
    axes = call.attributes["axes"]
    return np.moveaxis(numbers.widened(call, "x"), axes, range(len(axes))).reshape(-1, *call.type.shape)


def _reduce_sum(call: Call) -> Array:
    terms = _terms(call)
    return numbers.narrowed(call, numbers.sum_in_order(terms) if numbers.is_float(call) else terms.sum(0))


def _reduce_max(call: Call) -> Array:
    terms = _terms(call)
    return numbers.narrowed(call, reduce(numbers.larger, terms) if numbers.is_float(call) else terms.max(0))


SEMANTICS: dict[str, Semantics] = {
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "reduce_sum": _reduce_sum,
    "reduce_max": _reduce_max,
}
