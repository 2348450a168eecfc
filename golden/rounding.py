"""Rounds doubles to floats and to integers, in each `rmode`."""

from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

from tilewright.isa.dtypes import Array

DType = np.dtype[Any]

#: Whether each mode takes the integer above, given an inexact value's excess over the tie, and the one below.
_ROUNDS_UP: Mapping[str, Callable[[Array, Array], Array | bool]] = {
    "rne": lambda excess, below: (excess > 0) | (excess == 0) & (below % 2 == 1),
    "rtz": lambda excess, below: below < 0,
    "rtm": lambda excess, below: False,
    "rtp": lambda excess, below: True,
    "rna": lambda excess, below: (excess > 0) | (excess == 0) & (below >= 0),
    "rto": lambda excess, below: below % 2 == 0,
    "rhb": lambda excess, below: excess >= 0,
}


def round_to_whole(x: Array, mode: str) -> Array:
    """Doubles that are whole, with the sign of `x`."""
    if mode == "rne":
        return np.asarray(np.rint(x))
    below = np.floor(x)
    return np.asarray(np.copysign(below + ((below != x) & _ROUNDS_UP[mode](x - (below + 0.5), below)), x))


def to_float(x: Array, dtype: DType, mode: str = "rne", *, saturate: bool = False) -> Array:
    """Rounds doubles once. Every NaN becomes the canonical one."""
    info = ml_dtypes.finfo(dtype)
    largest = float(info.max)
    step = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
    rounded = np.ldexp(round_to_whole(np.ldexp(x, -step), mode), step)
    # A mode that never rounds away from zero on this side does not reach infinity either.
    stops = {"rtz": True, "rto": True, "rtm": x > 0, "rtp": x < 0}.get(mode, False)
    end = np.where(saturate | (stops & np.isfinite(x)), largest, np.inf)
    rounded = np.where(np.abs(rounded) > largest, np.copysign(end, x), rounded)
    return np.where(np.isnan(x), np.nan, rounded).astype(dtype)


def to_integer(x: Array, dtype: DType, mode: str, *, saturate: bool) -> Array:
    """Rounds doubles, and wraps or clamps them. NaN gives 0, and an infinity the end of the range."""
    info, whole = np.iinfo(dtype), round_to_whole(np.where(np.isnan(x), 0, x), mode)
    kept = np.where(saturate | np.isinf(x), np.clip(whole, info.min, info.max), np.fmod(whole, 2.0**32))
    return kept.astype(np.int64).astype(dtype)
