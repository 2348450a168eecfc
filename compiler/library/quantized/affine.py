"""Real arithmetic on tensors of 8 or 16 bits that stand for `scale * (q - zero)`.

Unlike LiteRT, ONNX defines a quantised operator by its real result. Each function here rounds that result
to the nearest step of its target, but for values that lie within a small fraction of a step of a tie.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from tilewright.compiler.library.quantized import pooling, tables, wide_tables
from tilewright.compiler.library.quantized.scaling import Factor, clamp, limits, rescale
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import NotExact, supported
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value
from tilewright.isa.spec.expression import MAX_SHIFT

ROUNDING = "away"
# `qadd` keeps this many bits below a step of its coarser operand.
_SUM_BITS, _WIDE_SUM_BITS = 19, 13


@dataclass(frozen=True)
class Affine:
    value: Value
    scale: float
    zero: int


@dataclass(frozen=True)
class Target:
    """How a result is stored. `low` and `high` are real limits, from an activation such as ReLU."""

    scale: float
    zero: int
    dtype: str
    low: float = -math.inf
    high: float = math.inf

    def quantize(self, real: Array) -> Array:
        """As QuantizeLinear: in single precision, with ties to even."""
        with np.errstate(over="ignore"):
            steps = np.rint(np.clip(real, self.low, self.high).astype(np.float32) / np.float32(self.scale))
        return np.clip(np.nan_to_num(steps) + self.zero, *limits(self.dtype)).astype(np.int64)

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.quantize(np.array([-np.inf, np.inf])).tolist()
        return low, high


def factor(real: float) -> Factor:
    """The nearest multiplier of at most 31 bits."""
    if not abs(real) < 2**29:
        raise NotExact(f"its scales differ by a factor of {real:.3g}")
    shift = min(31 - math.frexp(real)[1], MAX_SHIFT)
    multiplier = round(math.ldexp(real, shift))
    return Factor(multiplier, shift) if abs(multiplier) < 2**31 else Factor(multiplier >> 1, shift - 1)


def _ending(real: float, target: Target) -> dict[str, int | str]:
    (multiplier, shift), (low, high) = factor(real / target.scale), target.bounds
    rounded: dict[str, int | str] = {"multiplier": multiplier, "shift": shift, "rounding": ROUNDING}
    return {**rounded, "zero": target.zero, "low": low, "high": high}


def _scaled(builder: Builder, x: Affine, target: Target) -> Value:
    return rescale(
        builder,
        x.value,
        *factor(x.scale / target.scale),
        ROUNDING,
        dtype=target.dtype,
        a_zero=x.zero,
        zero=target.zero,
        bounds=target.bounds,
    )


def requantize(builder: Builder, x: Affine, target: Target) -> Value:
    if (x.scale, x.zero, x.value.dtype) == (target.scale, target.zero, target.dtype):
        return clamp(builder, x.value, target.bounds)
    return _scaled(builder, x, target)


def tabulate(builder: Builder, x: Affine, function: Callable[[Array], Array], target: Target) -> Value:
    def entries(q: Array) -> Array:
        real = np.float32(x.scale) * (q - x.zero).astype(np.float32)
        with np.errstate(all="ignore"):
            return target.quantize(function(real.astype(np.float64)))

    if not _is_wide(x):
        return tables.tabulate(builder, x.value, entries, target.dtype)
    low, high = limits(x.value.dtype)
    real = np.float32(x.scale) * (np.arange(low, high + 1) - x.zero).astype(np.float32)
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(function(real.astype(np.float64)) / target.scale) + target.zero
    return wide_tables.tabulate(builder, x.value, steps, x.zero, target.dtype, target.bounds)


def _is_wide(*operands: Affine) -> bool:
    return any(item_bytes(x.value.dtype) > 1 for x in operands)


def add(builder: Builder, a: Affine, b: Affine, target: Target, *, subtract: bool = False) -> Value:
    if _is_wide(a, b):
        unit = max(a.scale, b.scale) / 2**_WIDE_SUM_BITS
        supported(4 * unit <= target.scale, "its output scale is too fine for its inputs")
        first, second = (
            rescale(builder, x.value, *factor(x.scale / unit), ROUNDING, a_zero=x.zero) for x in (a, b)
        )
        total = builder.elementwise("sub" if subtract else "add", first, second)
        return _scaled(builder, Affine(total, unit, 0), target)
    swapped = b.scale > a.scale
    if swapped:
        a, b = b, a
    if a.scale / target.scale > 2 ** (_SUM_BITS - 3):
        raise NotExact("its output scale is too fine for its inputs")
    finer = factor(b.scale / a.scale / 2)
    return builder.elementwise(
        "qadd",
        a.value,
        b.value,
        target.dtype,
        a_zero=a.zero,
        b_zero=b.zero,
        b_multiplier=finer.multiplier,
        b_shift=finer.shift,
        a_negate=int(subtract and swapped),
        b_negate=int(subtract and not swapped),
        **_ending(a.scale / 2**_SUM_BITS, target),
    )


def multiply(builder: Builder, a: Affine, b: Affine, target: Target) -> Value:
    if _is_wide(a) and _is_wide(b):
        # The whole product may take 33 bits.
        quarter = rescale(
            builder, a.value, rescale(builder, b.value, 1, a_zero=b.zero), 2, ROUNDING, a_zero=a.zero
        )
        supported(8 * a.scale * b.scale <= target.scale, "its output scale is too fine for its inputs")
        return _scaled(builder, Affine(quarter, 4 * a.scale * b.scale, 0), target)
    ending = _ending(a.scale * b.scale, target)
    return builder.elementwise("qmul", a.value, b.value, target.dtype, a_zero=a.zero, b_zero=b.zero, **ending)


def linear(
    builder: Builder,
    x: Affine,
    gains: Array,
    offsets: Array,
    target: Target,
    negative_gains: Array | None = None,
) -> Value:
    """`x * gains + offsets`, with other gains for negative `x` if those are given. The arrays broadcast.

    An `x` of 32 bits must be below 2**30.
    """
    shift = {1: 0, 2: 16, 4: 30}[item_bytes(x.value.dtype)]
    both = (gains,) if negative_gains is None else (gains, negative_gains)
    largest = (
        max(np.abs(each).max() for each in both) * (2**shift if shift else 255) * x.scale
        + np.abs(offsets).max()
    )
    unit = max(float(largest), target.scale) / 2**29
    if not unit * (8 if shift else 1024) <= target.scale:
        raise NotExact("its output scale is too fine for its gains")

    def times(q: Value, factors: Array) -> Value:
        multipliers = builder.constant(np.rint(factors * x.scale / unit * 2**shift).astype(np.int32), "gains")
        return rescale(builder, q, multipliers, shift, a_zero=x.zero)

    total = times(x.value, gains)
    if negative_gains is not None:
        total = builder.elementwise(
            "add", total, times(builder.elementwise("min", x.value, x.zero), negative_gains - gains)
        )
    if offsets.any():
        total = builder.elementwise(
            "add", total, builder.constant(np.rint(offsets / unit).astype(np.int32), "offsets")
        )
    return _scaled(builder, Affine(total, unit, 0), target)


def _centred(builder: Builder, sums: Value, offset: int, scale: float) -> Affine:
    """The zero points of `scale` have only 17 bits."""
    if abs(offset) < 1 << 16:
        return Affine(sums, scale, offset)
    return Affine(builder.elementwise("sub", sums, offset), scale, 0)


def scaled_sum(builder: Builder, x: Affine, axes: Collection[int], weight: float, target: Target) -> Value:
    """`weight` times the sum over `axes`, which keep a size of 1."""
    count = math.prod(x.value.shape[axis] for axis in axes)
    sums = pooling.reduce(builder, "pool_sum", x.value, axes, pooling.sum_type(x.value.dtype, count))
    return _scaled(builder, _centred(builder, sums, x.zero * count, x.scale * weight), target)


def average_pool(
    builder: Builder, x: Affine, rows: Slide, columns: Slide, divisors: Array, target: Target
) -> Value:
    """Divides each window's sum by its entry of `divisors`, a matrix. Padding adds nothing."""
    counts = np.outer(rows.coverage(), columns.coverage())
    most = int(counts.max())
    sums = pooling.pool(
        builder, "pool_sum", x.value, rows, columns, pooling.sum_type(x.value.dtype, 2 * most)
    )

    def by_position(values: Array, dtype: type) -> Value | int:
        return (
            builder.constant(values.astype(dtype)[None, :, :, None]) if np.ptp(values) else int(values[0, 0])
        )

    offset = by_position(counts * x.zero, np.int16 if sums.dtype == "i16" else np.int32)
    if isinstance(offset, Value):
        sums, offset = builder.elementwise("sub", sums, offset), 0
    centred = _centred(builder, sums, offset, x.scale)
    shift = factor(x.scale / target.scale / int(divisors.min())).shift
    multipliers = np.floor(x.scale / target.scale / divisors * 2.0**shift)
    return rescale(
        builder,
        centred.value,
        by_position(multipliers, np.int32),
        shift,
        ROUNDING,
        dtype=target.dtype,
        a_zero=centred.zero,
        zero=target.zero,
        bounds=target.bounds,
    )
