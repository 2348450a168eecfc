"""Real factors as integer multipliers, and the `scale` primitive that applies them."""

import math
from typing import NamedTuple

import numpy as np

from tilewright.compiler.refusals import NotExact
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value
from tilewright.isa.spec.expression import MAX_SHIFT


class Quantization(NamedTuple):
    """An integer q stands for `scale * (q - zero)`."""

    scale: float
    zero: int


class Factor(NamedTuple):
    """The number `multiplier / 2**shift`."""

    multiplier: int
    shift: int


def limits(dtype: str) -> tuple[int, int]:
    info = np.iinfo(DTYPES[dtype])
    return int(info.min), int(info.max)


def reach(dtype: str, zero: int) -> int:
    """The largest distance of a value from the zero point."""
    low, high = limits(dtype)
    return max(high - zero, zero - low)


def to_factor(real: float, largest: int = 0) -> Factor:
    """The nearest 31-bit multiplier, or zero for a factor below 2**-32.

    gemmlowp applies a factor above 1 by first shifting the operand left in 32 bits. `largest`, the
    operand's greatest magnitude, must survive that.
    """
    if not math.isfinite(real):
        raise NotExact("the ratio of its scales is not finite")
    fraction, exponent = math.frexp(abs(real))
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    if exponent < 31 - MAX_SHIFT:
        return Factor(0, 31)
    if exponent > 0 and max(largest, 1) << exponent >= 2**31:
        raise NotExact(f"scaling by {real:.3g} could overflow 32 bits")
    return Factor(multiplier if real >= 0 else -multiplier, 31 - exponent)


def rescale(
    builder: Builder,
    a: Value,
    multiplier: Value | int,
    shift: int = 0,
    rounding: str = "floor",
    *,
    dtype: str = "i32",
    a_zero: int = 0,
    zero: int = 0,
    bounds: tuple[int, int] | None = None,
) -> Value:
    """The `scale` primitive. It saturates to `dtype` unless `bounds` are given."""
    low, high = bounds or limits(dtype)
    attributes = {"a_zero": a_zero, "shift": shift, "rounding": rounding, "zero": zero}
    return builder.elementwise("requantize", a, multiplier, dtype, **attributes, low=low, high=high)


def scaled_product(
    builder: Builder,
    a: Value,
    b: Value | int,
    factor: Factor,
    rounding: str = "floor",
    *,
    dtype: str = "i32",
    a_zero: int = 0,
    b_zero: int = 0,
    zero: int = 0,
    bounds: tuple[int, int] | None = None,
) -> Value:
    """The `qmul` primitive. It saturates to `dtype` unless `bounds` are given."""
    low, high = bounds or limits(dtype)
    ending = {**factor._asdict(), "rounding": rounding, "zero": zero, "low": low, "high": high}
    return builder.elementwise("qmul", a, b, dtype, a_zero=a_zero, b_zero=b_zero, **ending)


def clamp(builder: Builder, x: Value, bounds: tuple[int, int]) -> Value:
    """Limits `x` with the cheapest operation that does it, or with none."""
    (low, high), (lowest, highest) = bounds, limits(x.dtype)
    if high == highest:
        return x if low == lowest else builder.elementwise("max", x, low)
    return rescale(builder, x, 1, dtype=x.dtype, bounds=bounds)
