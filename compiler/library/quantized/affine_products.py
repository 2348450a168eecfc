"""Sums of products of 8 or 16 bits, where each output channel has its own scale and zero point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from tilewright.compiler.library.quantized.affine import ROUNDING, Affine, Target, factor, requantize
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.compiler.library.quantized.matrix import Arithmetic
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.compiler.refusals import NotExact
from tilewright.isa.dtypes import DTYPES, Array, item_bytes
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value

#: Multiplies an input by weights.
Product = Callable[[Value, Value, Arithmetic], Value]

Zero = TypeVar("Zero", int, Array)

_LARGEST_SUM = 2**31 - 1
_REACH = 255
#: The partial sums of 16-bit operands are added up with so many bits below a step of the result.
_GUARD_BITS = 6


@dataclass(frozen=True, eq=False)
class Weights:
    """Channels are the last axis of `value`, and the arrays have an entry for each.

    `steps` is the real worth of 1 in a channel's sum, and `bias` is real.
    """

    value: Value
    terms: int
    zeros: Array
    steps: Array
    bias: Array | None = None


def raw_sums(
    builder: Builder, product: Product, x: Value, x_zero: int, weights: Weights, bias: Value | None = None
) -> Value:
    """As `i32`, with the weights' bias in steps, or else one that arrives at run time."""
    weights = _with_one_zero(builder, weights)
    w, zeros, bias = weights.value, weights.zeros, bias or _bias(builder, weights)
    if not np.ptp(zeros):
        return product(x, w, Arithmetic(x_zero, int(zeros[0]), bias))
    # The array takes one zero point, so theirs are multiplied as weights of their own.
    offsets = builder.constant(np.broadcast_to(zeros.astype(DTYPES[w.dtype]), w.shape), "zeros")
    excess = product(x, offsets, Arithmetic(x_zero))
    return builder.elementwise("sub", product(x, w, Arithmetic(x_zero, 0, bias)), excess)


def scaled_sums(
    builder: Builder, product: Product, x: Value, x_zero: int, weights: Weights, target: Target
) -> Value:
    if max(map(item_bytes, (x.dtype, weights.value.dtype))) > 1:
        unit = target.scale / 2**_GUARD_BITS
        return requantize(
            builder, Affine(sums_in_units(builder, product, x, x_zero, weights, unit), unit, 0), target
        )
    weights = _with_one_zero(builder, within_32_bits(builder, weights, target.scale / 4))
    ratios = weights.steps / target.scale
    if weights.bias is not None:
        lost = np.abs(weights.bias - np.rint(weights.bias / weights.steps) * weights.steps)
        if lost.max() > target.scale / 2:
            raise NotExact("its bias is finer than its products")
    if not np.ptp(weights.zeros):
        factors = [factor(ratio) for ratio in ratios.tolist()]
        ending = (factors, ROUNDING, target.zero, target.bounds, target.dtype)
        return product(
            x, weights.value, Arithmetic(x_zero, int(weights.zeros[0]), _bias(builder, weights), *ending)
        )
    sums, shift = raw_sums(builder, product, x, x_zero, weights), factor(float(np.abs(ratios).max())).shift
    multipliers = builder.constant(np.trunc(ratios * 2.0**shift).astype(np.int32), "multipliers")
    by_channel = with_rank(builder, multipliers, len(sums.shape))
    return rescale(
        builder, sums, by_channel, shift, ROUNDING, dtype=target.dtype, zero=target.zero, bounds=target.bounds
    )


def sums_in_units(
    builder: Builder, product: Product, x: Value, x_zero: int, weights: Weights, unit: float
) -> Value:
    """As `i32`. Each byte of `x` meets each byte of the weights apart, so that no sum outgrows 32 bits."""
    target = Target(unit, 0, "i32", -(2.0**28) * unit, 2.0**28 * unit)
    parts = [
        scaled_sums(
            builder,
            product,
            part,
            zero,
            Weights(w, weights.terms, zeros, weights.steps * size * worth),
            target,
        )
        for part, zero, size in _bytes(builder, x, x_zero)
        for w, zeros, worth in _bytes(builder, weights.value, weights.zeros)
    ]
    if weights.bias is not None and weights.bias.any():
        bias = builder.constant(
            np.rint(weights.bias / unit).clip(-(1 << 29), 1 << 29).astype(np.int32), "bias"
        )
        parts.append(with_rank(builder, bias, len(parts[0].shape)))
    return reduce(partial(builder.elementwise, "add"), parts)


def _bytes(builder: Builder, x: Value, zero: Zero) -> list[tuple[Value, Zero, int]]:
    """Each with its zero point and its worth."""
    if item_bytes(x.dtype) == 1:
        return [(x, zero, 1)]
    high = rescale(builder, x, 1, 8, dtype=f"{x.dtype[0]}8")
    return [(high, zero >> 8, 256), (builder.elementwise("cast", x, dtype="u8"), zero & 255, 1)]


def within_32_bits(builder: Builder, weights: Weights, allowed_error: float) -> Weights:
    """Coarsens the weights of channels whose sums could overflow.

    Quantisers give a dead channel a tiny scale, on which its bias fills all 32 bits.
    """
    bias = np.abs(weights.bias / weights.steps) if weights.bias is not None else np.zeros(1)
    if bias.max() + weights.terms * _REACH**2 < _LARGEST_SUM:
        return weights
    data = builder.data(weights.value)
    if data is not None and np.isfinite(bias).all():
        centred = (data - weights.zeros).reshape(-1, weights.terms, data.shape[-1])
        needed = bias + np.abs(centred).sum(axis=1).max(axis=0) * _REACH
        # Twice what is needed leaves room for weights that round up.
        divisors = np.where(needed < _LARGEST_SUM, 1, np.ceil(2 * needed / _LARGEST_SUM))
        coarse = np.rint(centred / divisors)
        errors = np.abs(centred - coarse * divisors).sum(axis=1) * _REACH * np.abs(weights.steps)
        if errors.max() <= allowed_error:
            value = builder.constant(
                (coarse + weights.zeros).astype(data.dtype).reshape(data.shape), "weights"
            )
            return replace(weights, value=value, steps=weights.steps * divisors)
    raise NotExact("its sums could overflow 32 bits")


def _bias(builder: Builder, weights: Weights) -> Value | None:
    if weights.bias is None:
        return None
    return builder.constant(np.rint(weights.bias / weights.steps).astype(np.int32), "bias")


def _with_one_zero(builder: Builder, weights: Weights) -> Weights:
    """If the channels, laid over each other at their zero points, still fit a byte."""
    data = builder.data(weights.value)
    if data is None or not np.ptp(weights.zeros):
        return weights
    centred = data - weights.zeros
    zero = -128 - int(centred.min(initial=0))
    if centred.max(initial=0) + zero > 127:
        return weights
    value = builder.constant((centred + zero).astype(np.int8), "weights")
    return replace(weights, value=value, zeros=np.full_like(weights.zeros, zero))
