"""Convolutions and matrix products with their requantisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tilewright.compiler.library.phases import by_phases
from tilewright.compiler.library.quantized.scaling import Factor, limits
from tilewright.compiler.library.quantized.windows import Slide, window_attributes
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value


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
    builder: Builder, x: Value, w: Value, rows: Slide, columns: Slide, arithmetic: Arithmetic
) -> Value:
    convolve = partial(conv2d, builder, arithmetic=arithmetic)

    def untouched() -> Value:
        pixel = builder.constant(np.zeros((1, 1, 1, x.shape[3]), DTYPES[x.dtype]))
        blank = builder.constant(np.full((1, 1, *w.shape[2:]), arithmetic.w_zero, DTYPES[w.dtype]), "weights")
        return convolve(pixel, blank, Slide(1, 1), Slide(1, 1))

    return by_phases(builder, x, w, rows, columns, convolve, untouched)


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
