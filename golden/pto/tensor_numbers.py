"""The arithmetic that several tensor operations share."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from tilewright.golden.pto.call import Call
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.tensor_checks import IMAGE_AXES
from tilewright.isa.pto.typed import FLOATS


def is_float(call: Call) -> bool:
    return call.type.dtype in FLOATS


def widened(call: Call, role: str) -> Array:
    """As f32 or int64, either of which holds every value exactly."""
    return np.asarray(call[role], np.float32 if call.op.operands[role].type.dtype in FLOATS else np.int64)


def narrowed(call: Call, value: Array) -> Array:
    """In the result's type, with the one NaN that PTO has."""
    value = np.asarray(value)
    return call.wrapped(np.where(np.isnan(value), np.nan, value) if is_float(call) else value)


def larger(a: Array, b: Array) -> Array:
    return np.where((a > b) | np.isnan(b) | ((a == b) & np.signbit(b)), a, b)


def smaller(a: Array, b: Array) -> Array:
    return np.where((a < b) | np.isnan(b) | ((a == b) & np.signbit(a)), a, b)


def sum_in_order(terms: Iterable[Array]) -> Array:
    """From +0, rounding after each term; NumPy's own sum pairs them up."""
    return np.asarray(sum(terms, np.int8(0)))


def to_nhwc(call: Call) -> Array:
    return widened(call, "x").transpose(IMAGE_AXES[call.op.operands["x"].type.layout])


def from_nhwc(call: Call, image: Array) -> Array:
    return narrowed(call, image).transpose(np.argsort(IMAGE_AXES[call.type.layout]))


def nhwc_result(call: Call) -> tuple[int, ...]:
    return tuple(call.type.shape[axis] for axis in IMAGE_AXES[call.type.layout])


def taps(
    call: Call, x: Array, kernel: Sequence[int]
) -> Iterator[tuple[tuple[int, int], tuple[slice, ...], Array]]:
    """Each tap in row order, the result's pixels at which it lies within `x`, and what it finds there."""
    given = call.attributes

    def along(axis: int) -> Iterator[tuple[int, slice, slice]]:
        stride, gap = given["stride"][axis], given.get("dilation", (1, 1))[axis]
        positions = nhwc_result(call)[1 + axis]
        for tap in range(kernel[axis]):
            at = tap * gap - given["padding"][axis]
            first, end = max(-(at // stride), 0), min((x.shape[1 + axis] - 1 - at) // stride + 1, positions)
            if first < end:
                yield tap, slice(first, end), slice(at + first * stride, at + (end - 1) * stride + 1, stride)

    for (ky, out_rows, rows), (kx, out_columns, columns) in product(along(0), along(1)):
        yield (ky, kx), (slice(None), out_rows, out_columns), x[:, rows, columns]
