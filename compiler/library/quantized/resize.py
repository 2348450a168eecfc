"""Nearest-neighbour and bilinear resizing of NxHxWxC images."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import apply, cast
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.blending import Taps, on_array
from tilewright.compiler.library.quantized.matrix import Arithmetic
from tilewright.compiler.library.quantized.scaling import Factor, limits, rescale
from tilewright.compiler.library.quantized.tables import round_away
from tilewright.compiler.refusals import NotExact, supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value, dense_strides

_FRACTION_BITS = 10
#: With a byte and a carry, these fit the 24 bits of an f32.
_EXACT_BITS = 15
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
    """For int8, with 10-bit weights."""
    taps = [Taps(*_neighbours(x.shape[axis], size[axis - 1], sampling), _FRACTION_BITS) for axis in (1, 2)]
    return _blended(builder, x, taps, "away")


def bilinear_as_floats(e: Emitter, x: Value, size: tuple[int, int], sampling: Sampling) -> Value:
    """For uint8, as f32 computes it. Integers give the same if the weights have few bits."""
    axes = [_float_neighbours(x.shape[axis], size[axis - 1], sampling) for axis in (1, 2)]
    bits = [max(float(weight).as_integer_ratio()[1] for weight in axis[2]).bit_length() - 1 for axis in axes]
    if sum(bits) <= _EXACT_BITS:
        taps = [
            Taps(lower, np.where(lower == upper, 0, weights * 2**own).astype(np.int64), own)
            for (lower, upper, weights), own in zip(axes, bits, strict=True)
        ]
        return _blended(e, x, taps, "up")
    supported(
        e.machine.arch.floats, "its weights are not short binary fractions, and the machine has no floats"
    )
    total = None
    for column, row in product(range(2), repeat=2):
        term = cast(
            e, layout.take(e, layout.take(e, x, 2, axes[1][column].tolist()), 1, axes[0][row].tolist()), "f32"
        )
        for (*_, weights), is_second, shape in zip(axes, (row, column), ((-1, 1, 1), (-1, 1)), strict=True):
            term = apply(e, "fmul", term, e.constant((weights if is_second else 1 - weights).reshape(shape)))
        total = apply(e, "fadd", total, term) if total else term
    assert total is not None
    return cast(e, apply(e, "fadd", total, 0.5), "u8", sat=True)


def _float_neighbours(old: int, new: int, sampling: Sampling) -> tuple[Array, Array, Array]:
    """For each result pixel, its two sources and the f32 weight of the second."""
    (numerator, denominator), half = sampling.ratio(old, new), np.float32(0.5 * sampling.half_pixel)
    positions = (np.arange(new, dtype=np.float32) + half) * (
        np.float32(numerator) / np.float32(denominator)
    ) - half
    lower, upper = np.maximum(np.floor(positions), 0), np.minimum(np.ceil(positions), old - 1)
    return lower.astype(np.int64), upper.astype(np.int64), positions - lower


def _blended(builder: Builder, x: Value, taps: Sequence[Taps], rounding: str) -> Value:
    """Nothing rounds until the end, so the axes separate."""
    factors = (Factor(1, taps[0].bits + taps[1].bits),)
    ending = Arithmetic(factors=factors, rounding=rounding, bounds=limits(x.dtype), dtype=x.dtype)
    if any(each.weights.any() for each in taps) and (blended := on_array(builder, x, taps, ending)):
        return blended
    # Columns go first: they move in short pieces, which are cheapest while they are few and narrow.
    blended, bits = x, 0
    for axis in (2, 1):
        lower, weights, own = taps[axis - 1]
        first = layout.take(builder, blended, axis, lower.tolist())
        if not weights.any():
            blended = first
            continue
        second = layout.take(builder, blended, axis, (lower + (weights > 0)).tolist())
        weights = weights.astype(np.int32).reshape([-1 if at == axis else 1 for at in range(4)])
        first = rescale(builder, first, builder.constant((1 << own) - weights, "weights"))
        second = rescale(builder, second, builder.constant(weights, "weights"))
        blended, bits = builder.elementwise("add", first, second), bits + own
    return rescale(builder, blended, 1, bits, rounding, dtype=x.dtype) if bits else blended


def _neighbours(old: int, new: int, sampling: Sampling) -> tuple[Array, Array]:
    """For each result pixel, its first source and the weight of the next."""
    numerator, denominator = sampling.ratio(old, new)
    step = (_ONE * numerator + denominator // 2) // denominator
    positions = np.arange(new) * step + (step // 2 - _ONE // 2 if sampling.half_pixel else 0)
    lower = np.maximum(positions // _ONE, 0)
    upper = np.minimum(-(-positions // _ONE), old - 1)
    if lower[-1] >= old:
        raise NotExact(f"its 10-bit step from {old} to {new} pixels leaves the image")
    return lower, np.where(lower == upper, 0, positions - lower * _ONE)
