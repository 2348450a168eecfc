"""The arithmetic that several tensor operations share."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby, product

import numpy as np

from tilewright.golden.pto.call import Call
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.float_order import FOLD_PIECE, INTERLEAVED_FROM, PARTIAL_SUMS
from tilewright.isa.pto.ir import FLOATS
from tilewright.isa.pto.operand_checks import IMAGE_AXES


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


def float_sum(x: Array, axes: Collection[int]) -> Array:
    """Over `axes`, which stay with size 1. Runs of adjacent axes are summed in turn."""
    shape, axes = list(x.shape), [axis % x.ndim for axis in axes]
    for summed, run in groupby((axis for axis in range(x.ndim) if shape[axis] > 1), axes.__contains__):
        if summed:
            first, *_, last = [*run] * 2
            terms = np.moveaxis(x.reshape(math.prod(shape[:first]), -1, math.prod(shape[last + 1 :])), 1, 0)
            if terms.shape[2] == 1 and len(terms) >= INTERLEAVED_FROM:
                terms = np.stack([_in_pieces(terms[lane::PARTIAL_SUMS]) for lane in range(PARTIAL_SUMS)])
            shape[first : last + 1] = [1] * (last + 1 - first)
            x = _in_pieces(terms).reshape(shape)
    return x


def row_sums(x: Array, dtype: str) -> Array:
    """Along the last axis, of values that came from `dtype`. 16-bit ones sum like a product with ones."""
    return float_sum(x, [-1]) if dtype == "f32" else sum_in_order(np.moveaxis(x, -1, 0))[..., None]


def _in_pieces(terms: Array) -> Array:
    while len(terms) > 1:
        pieces = np.split(terms, range(FOLD_PIECE, len(terms), FOLD_PIECE))
        terms = np.stack([np.add.accumulate(piece)[-1] for piece in pieces])
    return np.asarray(terms[0])


def float_products(a: Array, b: Array, sums: Array | int = 0) -> Array:
    """`sums + a @ b`, rounding each product and each sum to f32, with k rising."""
    for k in range(a.shape[-1]):
        sums = sums + a[..., :, k, None] * b[..., k, None, :]
    return np.asarray(sums)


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
    axes = (taps_along(call, x, kernel, axis) for axis in range(2))
    for (ky, out_rows, rows), (kx, out_columns, columns) in product(*axes):
        yield (ky, kx), (slice(None), out_rows, out_columns), x[:, rows, columns]


def taps_along(call: Call, x: Array, kernel: Sequence[int], axis: int) -> Iterator[tuple[int, slice, slice]]:
    """The same down (0) or across (1) the image, with the positions in `x` in place of its elements."""
    given, positions = call.attributes, nhwc_result(call)[1 + axis]
    stride, gap = given["stride"][axis], given.get("dilation", (1, 1))[axis]
    for tap in range(kernel[axis]):
        at = tap * gap - given["padding"][axis]
        first, end = max(-(at // stride), 0), min((x.shape[1 + axis] - 1 - at) // stride + 1, positions)
        if first < end:
            yield tap, slice(first, end), slice(at + first * stride, at + (end - 1) * stride + 1, stride)
