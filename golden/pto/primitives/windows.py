"""Sliding windows and the pools."""

from collections.abc import Iterator

import numpy as np

from tilewright.golden.pto.primitives.results import Operands, Semantics, wrap_to_result
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Op


def taps(op: Op, x: Array, kernel: tuple[int, ...]) -> Iterator[tuple[int, int, tuple[slice, ...], Array]]:
    """Yields each kernel position, the result's pixels for which it is no padding, and what they read."""
    rows, columns = (list(_axis_taps(op, axis, x.shape[1 + axis], kernel[axis])) for axis in (0, 1))
    for ky, to_rows, from_rows in rows:
        for kx, to_columns, from_columns in columns:
            yield ky, kx, (slice(None), to_rows, to_columns), x[:, from_rows, from_columns]


def _axis_taps(op: Op, axis: int, size: int, kernel: int) -> Iterator[tuple[int, slice, slice]]:
    stride = op.attributes["stride"][axis]
    dilation = op.attributes.get("dilation", (1, 1))[axis]
    for tap in range(kernel):
        origin = tap * dilation - op.attributes["padding"][axis]
        first = max(0, -(origin // stride))
        last = min(op.result.shape[1 + axis] - 1, (size - 1 - origin) // stride)
        if first <= last:
            source = slice(origin + first * stride, origin + last * stride + 1, stride)
            yield tap, slice(first, last + 1), source


def _pool(fold: np.ufunc, neutral: int) -> Semantics:
    def pool(op: Op, operands: Operands) -> Array:
        folded = np.full(op.result.shape, neutral, np.int64)
        for _, _, pixels, values in taps(op, operands["x"], op.attributes["window"]):
            fold(folded[pixels], values, out=folded[pixels])
        return wrap_to_result(op, folded)

    return pool


SEMANTICS: dict[str, Semantics] = {
    "pool_sum": _pool(np.add, 0),
    "pool_max": _pool(np.maximum, np.iinfo(np.int64).min),
    "pool_min": _pool(np.minimum, np.iinfo(np.int64).max),
}
