"""Reproduces `round(sum * real)`, computed in double precision with ties away from zero, in integers.

The function is a staircase. Any factor that puts every step where `real` puts it gives the same results,
and those factors form an interval. It nearly always holds a 31-bit multiplier if the result has 8 bits.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tilewright.compiler.library.quantized.scaling import Factor, clamp, rescale
from tilewright.compiler.refusals import NotExact
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value
from tilewright.isa.spec.expression import MAX_SHIFT

_WIDE_SUM_LIMIT = 1 << 30


class Staircase(NamedTuple):
    """Factors from `lowest` up to, but not including, `beyond` act as `real` does on sums up to `largest`."""

    real: float
    lowest: Fraction
    beyond: Fraction
    largest: int


def staircase(real: float, largest_sum: int, largest_result: int) -> Staircase:
    if largest_sum * real >= 2**31 - 2**16 or real >= 2**29:
        raise NotExact(f"scaling by {real:.3g} could overflow 32 bits")
    ties = np.arange(max(1, min(largest_result, int(largest_sum * real) + 2))) + 0.5
    # The least sum that reaches each tie. The quotient is off by at most one.
    steps = np.ceil(np.minimum(ties / real, largest_sum + 2))
    steps -= (steps - 1) * real >= ties
    steps += steps * real < ties
    reached = steps <= largest_sum
    below = np.minimum(steps - 1, largest_sum)
    lowest, beyond = Fraction(0), Fraction(2 * real + 1)
    if reached.any():
        at = np.argmax(np.where(reached, ties / steps, 0))
        lowest = Fraction(ties[at]) / int(steps[at])
    if below.any():
        at = np.argmax(below / ties)
        beyond = Fraction(ties[at]) / int(below[at])
    return Staircase(real, lowest, beyond, min(largest_sum, int(steps[-1])))


def narrow_factor(stairs: Staircase) -> Factor | None:
    """A multiplier that is exact with `away` rounding, if there is one."""
    shift = min(31 - math.frexp(stairs.real)[1], MAX_SHIFT)
    nearest = round(math.ldexp(stairs.real, shift))
    for multiplier in (nearest, nearest + 1, nearest - 1):
        if stairs.lowest <= Fraction(multiplier, 1 << shift) < stairs.beyond:
            return Factor(multiplier, shift) if multiplier < 2**31 else Factor(multiplier >> 1, shift - 1)
    return None


def wide_rescale(
    builder: Builder,
    sums: Value,
    channels: Sequence[Staircase],
    dtype: str,
    zero: int,
    bounds: tuple[int, int],
) -> Value:
    """Scales `i32` sums by factors of 61 fraction bits, one for each entry of the last axis."""
    if max(stairs.largest for stairs in channels) > _WIDE_SUM_LIMIT:
        raise NotExact("its sums are too large to scale as exactly as double precision does")
    bits = 30 - max(0, *(math.frexp(stairs.real)[1] for stairs in channels))
    factors = np.array([_wide_factor(stairs, bits + 31) for stairs in channels], np.int64)

    def operand(halves: Array) -> Value | int:
        if len(set(halves.tolist())) == 1:
            return int(halves[0])
        return builder.constant(halves.astype(np.int32).reshape((1,) * (len(sums.shape) - 1) + (-1,)))

    upper, lower = operand(factors >> 31), operand(factors & 2**31 - 1)
    sums = clamp(builder, sums, (-_WIDE_SUM_LIMIT, _WIDE_SUM_LIMIT))
    whole = rescale(builder, sums, upper, bits)
    fraction = builder.elementwise("and", builder.elementwise("mul", sums, upper), (1 << bits) - 1)
    fraction = builder.elementwise("add", fraction, rescale(builder, sums, lower, 31))
    rounded = builder.elementwise("add", whole, rescale(builder, fraction, 1, bits, "up"))
    return rescale(builder, rounded, 1, dtype=dtype, zero=zero, bounds=bounds)


def _wide_factor(stairs: Staircase, bits: int) -> int:
    """Strictly inside the interval, no product is a tie, so that rounding up serves both signs."""
    least = math.floor(stairs.lowest * 2**bits) + 1
    most = math.ceil(stairs.beyond * 2**bits) - 1
    if least > most:
        raise NotExact(f"no fixed-point factor rounds as {stairs.real!r} does in double precision")
    return min(max(round(math.ldexp(stairs.real, bits)), least), most)
