"""Bilinear resizing on the array. Pixels that blend their sources alike are a depthwise convolution."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.matrix import Arithmetic, conv2d
from tilewright.compiler.library.quantized.scaling import Factor
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value, dense_strides

_LONGEST_PERIOD, _MOST_CONVOLUTIONS = 32, 400
#: The vector unit blends so many elements in the time that a convolution takes to start.
_ELEMENTS_A_START = 100


class Taps(NamedTuple):
    """For each result pixel of an axis, its first source, and the weight of the next in so many `bits`."""

    sources: Array
    weights: Array
    bits: int


class _Run(NamedTuple):
    """Result `pixels` whose first sources lie `stride` apart, and their `kernel` less `bits` zeros."""

    pixels: range
    sources: range
    stride: int
    kernel: tuple[int, ...]
    bits: int


def on_array(builder: Builder, x: Value, taps: Sequence[Taps], arithmetic: Arithmetic) -> Value | None:
    """`arithmetic` scales the exact blend. None unless the weights repeat soon, and are bytes."""
    rows, columns = (_runs(each) for each in taps)
    shape = (x.shape[0], len(taps[0].sources), len(taps[1].sources), x.shape[3])
    ((multiplier, shift),), pairs = arithmetic.factors, list(product(rows, columns))
    if len(pairs) > min(_MOST_CONVOLUTIONS, math.prod(shape) // _ELEMENTS_A_START) or x.shape[3] == 1:
        return None
    if any(max(a.kernel) * max(b.kernel) > 255 or a.bits + b.bits > shift for a, b in pairs):
        return None
    (batch_stride, row_stride, column_stride, _), parts = dense_strides(shape), []
    for down, across in pairs:
        source = layout.select(builder, x, [range(shape[0]), down.sources, across.sources, range(shape[3])])
        kernel = (
            np.outer(down.kernel, across.kernel).astype(np.uint8)[..., None, None].repeat(shape[3], axis=3)
        )
        tall, wide = (Slide(len(run.sources), len(run.kernel), run.stride) for run in (down, across))
        own = replace(arithmetic, factors=(Factor(multiplier, shift - down.bits - across.bits),))
        part = conv2d(builder, source, builder.constant(kernel, "weights"), tall, wide, own)
        parts.append((part, down.pixels.start * row_stride + across.pixels.start * column_stride))
    strides = (batch_stride, row_stride * rows[0].pixels.step, column_stride * columns[0].pixels.step, 1)
    return layout.assemble(builder, shape, parts, strides)


def _runs(taps: Taps) -> list[_Run]:
    """The fewest, of pixels that all lie one period apart."""
    periods = range(1, min(len(taps.sources), _LONGEST_PERIOD) + 1)
    return min((_with_period(taps, period) for period in periods), key=len)


def _with_period(taps: Taps, period: int) -> list[_Run]:
    runs, count = [], len(taps.sources)
    for phase in range(period):
        pixels = range(phase, count, period)
        sources, weights = taps.sources[phase::period].tolist(), taps.weights[phase::period].tolist()
        start = 0
        while start < len(pixels):
            stop, weight = start + 1, weights[start]
            stride = max(sources[stop] - sources[start], 1) if stop < len(pixels) else 1
            while stop < len(pixels) and (weights[stop], sources[stop] - sources[stop - 1]) == (
                weight,
                stride,
            ):
                stop += 1
            kernel = [(1 << taps.bits) - weight, weight][: 1 + bool(weight)]
            common = math.gcd(*kernel)
            read = range(sources[start], sources[stop - 1] + len(kernel))
            runs.append(
                _Run(
                    pixels[start:stop],
                    read,
                    stride,
                    tuple(w // common for w in kernel),
                    common.bit_length() - 1,
                )
            )
            start = stop
    return runs
