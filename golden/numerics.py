"""Integer arithmetic as the machine does it, on int64 arrays."""

import numpy as np
from numpy.typing import ArrayLike

from tilewright.isa.dtypes import Array


def scale(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, rounding: str) -> Array:
    """`x * multiplier / 2**shift`, for a shift of 0 to 62.

    `floor` rounds down, `up` takes ties toward +infinity and `away` takes them away from zero.
    `double` rounds as `up` by at most 31 bits and then as `away` by the rest, like gemmlowp.
    """
    product = np.asarray(x, np.int64) * np.asarray(multiplier, np.int64)
    amount = np.asarray(shift, np.int64)
    if rounding == "floor":
        return product >> amount
    if rounding == "double":
        first = np.minimum(amount, 31)
        return _shift_ties_away(_shift_ties_up(product, first), amount - first)
    return {"up": _shift_ties_up, "away": _shift_ties_away}[rounding](product, amount)


def _shift_ties_up(value: Array, amount: Array) -> Array:
    return (value + (np.int64(1) << amount >> 1)) >> amount


def _shift_ties_away(value: Array, amount: Array) -> Array:
    return np.sign(value) * _shift_ties_up(np.abs(value), amount)


def wrap(value: ArrayLike, bits: int) -> Array:
    """The low `bits` bits as a signed number."""
    return np.asarray(value, np.int64) << 64 - bits >> 64 - bits


def leading_zeros(value: ArrayLike) -> Array:
    """Of the low 32 bits."""
    _, exponent = np.frexp((np.asarray(value, np.int64) & 0xFFFF_FFFF).astype(np.float64))
    return 32 - exponent.astype(np.int64)


def exact_matmul(a: Array, b: Array) -> Array:
    """An integer matrix product by way of BLAS, exact while every sum stays below 2**53."""
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
