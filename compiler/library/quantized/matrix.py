"""Convolutions and matrix products with their requantisation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.scaling import Factor, limits
from tilewright.compiler.library.quantized.windows import Slide, window_attributes
from tilewright.compiler.refusals import NotExact
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value, dense_strides

_MAX_PHASES = 1024


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """What a matrix operation does beside multiplying. `factors` has one entry, or one for each channel.

    The defaults give the raw `i32` sums.
    """

    x_zero: int = 0
    w_zero: int = 0
    bias: Value | None = None
    factors: Sequence[Factor] = (Factor(1, 0),)
    rounding: str = "floor"
    zero: int = 0
    bounds: tuple[int, int] = limits("i32")
    dtype: str = "i32"


def conv2d(
    builder: Builder, x: Value, w: Value, rows: Slide, columns: Slide, arithmetic: Arithmetic
) -> Value:
    """`w` is KH x KW x (C / groups) x O."""
    rows, columns = rows.simplified(), columns.simplified()
    shape = (x.shape[0], rows.positions, columns.positions, w.shape[3])
    geometry = {"dilation": (rows.dilation, columns.dilation), "groups": x.shape[3] // w.shape[2]}
    return _emit(builder, "qconv2d", shape, x, w, arithmetic, **window_attributes(rows, columns), **geometry)


def matmul(builder: Builder, x: Value, w: Value, arithmetic: Arithmetic) -> Value:
    shape = (max(x.shape[0], w.shape[0]), x.shape[1], w.shape[2])
    return _emit(builder, "qmatmul", shape, x, w, arithmetic)


def transposed_conv2d(
    builder: Builder, x: Value, weights: Array, rows: Slide, columns: Slide, arithmetic: Arithmetic
) -> Value:
    convolve = partial(conv2d, builder, arithmetic=arithmetic)
    return by_phases(builder, x, weights, rows, columns, convolve, arithmetic.w_zero)


def by_phases(
    builder: Builder,
    x: Value,
    weights: Array,
    rows: Slide,
    columns: Slide,
    convolve: Callable[[Value, Value, Slide, Slide], Value],
    w_zero: int = 0,
) -> Value:
    """The transpose of the convolution that slides by `rows` and `columns` over the result.

    Result pixels that agree modulo the stride use the same taps, so each such phase is a small
    ordinary convolution and no zero is ever multiplied. `weights` is KH x KW x C x O.
    """
    if min(rows.stride, rows.size) * min(columns.stride, columns.size) > _MAX_PHASES:
        raise NotExact(f"its strides make more than {_MAX_PHASES} phases")
    shape = (x.shape[0], rows.size, columns.size, weights.shape[3])
    batch_stride, row_stride, column_stride, _ = dense_strides(shape)
    parts = []
    for y, (row_taps, read_rows, row_slide) in enumerate(_phases(rows)):
        for at, (column_taps, read_columns, column_slide) in enumerate(_phases(columns)):
            kernel = weights[row_taps][:, column_taps]
            if not kernel.size:
                blank = (row_slide.kernel, column_slide.kernel, *weights.shape[2:])
                kernel = np.full(blank, w_zero, weights.dtype)
            source = layout.select(builder, x, [range(shape[0]), read_rows, read_columns, range(x.shape[3])])
            part = convolve(source, builder.constant(kernel, "weights"), row_slide, column_slide)
            parts.append((part, y * row_stride + at * column_stride))
    strides = (batch_stride, row_stride * rows.stride, column_stride * columns.stride, 1)
    return layout.assemble(builder, shape, parts, strides)


def _phases(forward: Slide) -> list[tuple[list[int], range, Slide]]:
    """For each phase of one axis: its taps in reading order, the inputs that it reads, and its window."""
    phases = []
    for phase in range(min(forward.stride, forward.size)):
        newest, first_tap = divmod(phase + forward.before, forward.stride)
        taps = list(range(first_tap, forward.kernel, forward.stride))[::-1]
        kernel = max(len(taps), 1)
        start = newest - kernel + 1
        end = newest + len(range(phase, forward.size, forward.stride))
        read = range(max(start, 0), min(end, forward.positions))
        phases.append(
            (taps, read, Slide(len(read), kernel, before=read.start - start, after=end - read.stop))
        )
    return phases


def _emit(
    builder: Builder,
    name: str,
    shape: tuple[int, ...],
    x: Value,
    w: Value,
    arithmetic: Arithmetic,
    **geometry: Any,
) -> Value:
    operands = {"x": x, "w": w}
    if arithmetic.bias is not None:
        operands["bias"] = arithmetic.bias
    factor = arithmetic.factors[0]
    if len(set(arithmetic.factors)) > 1:
        multipliers, shifts = zip(*arithmetic.factors, strict=True)
        operands["multipliers"] = builder.constant(np.array(multipliers, np.int32), "multipliers")
        operands["shifts"] = builder.constant(np.array(shifts, np.uint8), "shifts")
        factor = Factor(1, 0)
    return builder.emit(
        name,
        shape,
        arithmetic.dtype,
        operands,
        **geometry,
        x_zero=arithmetic.x_zero,
        w_zero=arithmetic.w_zero,
        multiplier=factor.multiplier,
        shift=factor.shift,
        rounding=arithmetic.rounding,
        zero=arithmetic.zero,
        low=arithmetic.bounds[0],
        high=arithmetic.bounds[1],
    )
