"""Nearest-neighbour and bilinear resizing of NxHxWxC images."""

from typing import NamedTuple

import numpy as np

from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.blending import Taps, on_array
from tilewright.compiler.library.quantized.matrix import Arithmetic
from tilewright.compiler.library.quantized.scaling import Factor, limits, rescale
from tilewright.compiler.library.quantized.tables import round_away
from tilewright.compiler.refusals import NotExact
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value, dense_strides

_FRACTION_BITS = 10
_ONE = 1 << _FRACTION_BITS


class Sampling(NamedTuple):
    align_corners: bool
    half_pixel: bool

    def ratio(self, old: int, new: int) -> tuple[int, int]:
        """Source pixels for each result pixel, as a numerator and a denominator."""
        return (old - 1, new - 1) if self.align_corners and new > 1 else (old, new)


def nearest(builder: Builder, x: Value, size: tuple[int, int], sampling: Sampling) -> Value:
    batch, height, width, channels = x.shape
    rows, columns = _nearest_sources(height, size[0], sampling), _nearest_sources(width, size[1], sampling)
    down, across = size[0] // height, size[1] // width
    if _repeats(rows, height, down) and _repeats(columns, width, across):
        _, row_stride, column_stride, _ = dense_strides(x.shape)
        shape, strides = (batch * height, down, width, across, channels), (row_stride, 0, column_stride, 0, 1)
        return builder.reshape(layout.view(builder, x, shape, strides), (batch, *size, channels))
    return layout.take(builder, layout.take(builder, x, 2, columns.tolist()), 1, rows.tolist())


def _nearest_sources(old: int, new: int, sampling: Sampling) -> Array:
    numerator, denominator = sampling.ratio(old, new)
    centres = np.arange(new, dtype=np.float32) + np.float32(0.5 if sampling.half_pixel else 0)
    positions = centres * (np.float32(numerator) / np.float32(denominator))
    whole = round_away(positions) if sampling.align_corners else np.floor(positions)
    return np.minimum(whole.astype(np.int64), old - 1)


def _repeats(sources: Array, old: int, times: int) -> bool:
    return np.array_equal(sources, np.repeat(np.arange(old), times))


def bilinear(builder: Builder, x: Value, size: tuple[int, int], sampling: Sampling) -> Value:
    """For 8-bit values, with 10-bit weights. Nothing rounds until the end, so the axes separate."""
    taps = [
        Taps(*_neighbours(x.shape[axis], size[axis - 1], sampling)[::2], _FRACTION_BITS) for axis in (1, 2)
    ]
    ending = Arithmetic(
        factors=(Factor(1, 2 * _FRACTION_BITS),), rounding="away", bounds=limits(x.dtype), dtype=x.dtype
    )
    if blended := on_array(builder, x, taps, ending):
        return blended
    # Columns go first: they move in short pieces, which are cheapest while they are few and narrow.
    blended, bits = x, 0
    for axis in (2, 1):
        lower, upper, weights = _neighbours(x.shape[axis], size[axis - 1], sampling)
        first = layout.take(builder, blended, axis, lower.tolist())
        if not weights.any():
            blended = first
            continue
        second = layout.take(builder, blended, axis, upper.tolist())
        weights = weights.astype(np.int32).reshape([-1 if at == axis else 1 for at in range(4)])
        first = rescale(builder, first, builder.constant(_ONE - weights, "weights"))
        second = rescale(builder, second, builder.constant(weights, "weights"))
        blended, bits = builder.elementwise("add", first, second), bits + _FRACTION_BITS
    return rescale(builder, blended, 1, bits, "away", dtype=x.dtype) if bits else blended


def _neighbours(old: int, new: int, sampling: Sampling) -> tuple[Array, Array, Array]:
    """For each result pixel, the two sources and the weight of the second."""
    numerator, denominator = sampling.ratio(old, new)
    step = (_ONE * numerator + denominator // 2) // denominator
    positions = np.arange(new) * step + (step // 2 - _ONE // 2 if sampling.half_pixel else 0)
    lower = np.maximum(positions // _ONE, 0)
    upper = np.minimum(-(-positions // _ONE), old - 1)
    if lower[-1] >= old:
        raise NotExact(f"its 10-bit step from {old} to {new} pixels leaves the image")
    return lower, upper, np.where(lower == upper, 0, positions - lower * _ONE)
