"""The float operators of the specification, by NumPy's IEEE arithmetic. Floats are bits in int64 arrays."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tilewright.golden.rounding import round_to_whole, to_float
from tilewright.isa.dtypes import DTYPES, Array

NAN = 0x7FC0_0000


def from_bits(bits: ArrayLike) -> Array:
    """The f32 values of the low 32 bits."""
    return np.asarray(bits).astype(np.uint32).view(np.float32)


def to_bits(values: ArrayLike) -> Array:
    """Of f32 values. Every NaN becomes the canonical one."""
    values = np.asarray(values, np.float32)
    return np.where(np.isnan(values), NAN, values.view(np.uint32)).astype(np.int64)


def arithmetic(function: np.ufunc) -> Callable[..., Array]:
    return lambda *operands: to_bits(function(*map(from_bits, operands)))


def widen(bits: ArrayLike, dtype: str) -> Array:
    return to_bits(np.asarray(bits).astype(f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype]))


def narrow(bits: ArrayLike, dtype: str, mode: str) -> Array:
    values, kind = from_bits(to_bits(from_bits(bits))), DTYPES[dtype]
    rounded = values.astype(kind) if mode == "rne" else to_float(values.astype(np.float64), kind, mode)
    return rounded.view(f"u{kind.itemsize}").astype(np.int64)


def from_integer(value: ArrayLike, mode: str) -> Array:
    return to_bits(to_float(np.asarray(value, np.float64), DTYPES["f32"], mode))


def to_whole(bits: ArrayLike, mode: str) -> Array:
    """A magnitude of 2**32 or more keeps its low 32 bits and gets bit 32, so it can still wrap or clamp."""
    values = from_bits(bits).astype(np.float64)
    whole = round_to_whole(np.nan_to_num(values, posinf=2.0**64, neginf=-(2.0**64)), mode)
    size = np.abs(whole)
    return np.asarray(np.copysign(np.fmod(size, 2.0**32) + (size >= 2.0**32) * 2.0**32, whole), np.int64)


def sum_products(sums: Array, a: Array, b: Array, present: Array | None = None) -> Array:
    """`sums + a @ b` in f32, each product rounded and added with k rising, where `a` is `present`."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    sums, product = np.array(np.broadcast_to(sums, shape), np.float32, order="C"), np.empty(shape, np.float32)
    # A zero can stand for an absent part, unless it meets an infinity or a NaN, or a sum of -0.
    if present is not None and np.isfinite(b).all() and not (np.signbit(sums) & (sums == 0)).any():
        a, present = np.where(present, a, np.float32(0)), None
    with np.errstate(all="ignore"):
        for k in range(a.shape[-1]):
            np.multiply(a[..., :, k, None], b[..., k, None, :], out=product)
            np.add(sums, product, out=sums, where=True if present is None else present[..., :, k, None])
    return sums
