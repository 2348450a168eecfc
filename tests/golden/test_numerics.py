import math
from fractions import Fraction

import numpy as np
import pytest

from tilewright.golden import numerics


def ties_up(value):
    return math.floor(value + Fraction(1, 2))


def ties_away(value):
    return ties_up(value) if value >= 0 else -ties_up(-value)


def by_fractions(x, multiplier, shift, rounding):
    if rounding == "double":
        first = min(shift, 31)
        return ties_away(Fraction(ties_up(Fraction(x * multiplier, 1 << first)), 1 << shift - first))
    return {"floor": math.floor, "up": ties_up, "away": ties_away}[rounding](
        Fraction(x * multiplier, 1 << shift)
    )


@pytest.mark.parametrize("rounding", ["floor", "up", "away", "double"])
def test_scale_equals_exact_arithmetic(rounding):
    rng = np.random.default_rng(0)
    factors = [
        -(2**31),
        -(2**30),
        -3,
        -1,
        0,
        1,
        3,
        2**30,
        2**31 - 1,
        *rng.integers(-(2**31), 2**31, 6).tolist(),
    ]
    cases = [(x, m, s) for x in factors for m in factors for s in (0, 1, 2, 30, 31, 32, 33, 45, 61, 62)]
    result = numerics.scale(*np.array(cases).T, rounding)
    assert result.tolist() == [by_fractions(*case, rounding) for case in cases]


def test_rounding_twice_differs_from_rounding_once():
    # 1.25 becomes 2.5, then 3, then 1.5, then 2.
    assert [numerics.scale(5, 1 << 30, 32, mode) for mode in ("away", "double")] == [1, 2]


def test_leading_zeros():
    assert numerics.leading_zeros([0, 1, 255, 256, 2**31 - 1, -1, 2**32]).tolist() == [
        32,
        31,
        24,
        23,
        1,
        0,
        32,
    ]
