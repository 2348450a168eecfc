"""The integer forms of softmax, layer norm and GELU. Qn is a number times 2**n; arrays are int64."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.golden.numerics import leading_zeros, scale
from tilewright.isa.dtypes import DTYPES, Array

#: In Q27, one over the square root of a Q30 number whose top bits are the index.
INVERSE_ROOTS = np.rint(2**27 / np.sqrt((np.maximum(np.arange(256), 15) + 0.5) / 256)).astype(np.int32)
ROOT_STEPS = 2
#: Layer norm's two terms, in Q8 steps of its result, are each clamped to this.
TERM_LIMIT = 1 << 29


def as_factor(real: float) -> tuple[int, int]:
    """A multiplier of at most 31 bits, and a shift from 0 to 62."""
    shift = min(max(31 - math.frexp(real)[1], 0), 62)
    return min(math.floor(math.ldexp(real, shift) + 0.5), (1 << 31) - 1), shift


def gelu(x: Array) -> Array:
    """Of doubles."""
    share = np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2
    return np.where(share == 0, -0.0, x * share)


def gelu_table(given: Mapping[str, Any], source: str, result: str) -> Array:
    """Indexed by an element's bits."""
    real = given["scale"] * (np.arange(256).astype(DTYPES[source]).astype(np.float64) - given["zero"])
    info = np.iinfo(DTYPES[result])
    steps = np.rint(gelu(real) / given["out_scale"]) + given["out_zero"]
    return np.asarray(np.clip(steps, info.min, info.max), DTYPES[result])


def softmax(x: Array, step: float, bits: int) -> Array:
    """gemmlowp's, along the last axis, as a Q`bits` that is not yet clamped."""
    powers = _powers(x.max(-1, keepdims=True) - x, step)
    total = scale(powers, 1, 12, "away").sum(-1, keepdims=True)
    headroom = leading_zeros(total) - 1
    divisor = total << headroom
    inverse = _times(divisor, round(-32 / 17 * 2**29)) + round(48 / 17 * 2**29)
    for _ in range(3):
        inverse = inverse + 4 * _times(inverse, 2**29 - _times(divisor, inverse))
    return scale(_times(powers, np.minimum(2 * inverse, 2**31 - 1)), 1, 42 - bits - headroom, "away")


def _powers(distances: Array, step: float) -> Array:
    """exp(-step * distance) in Q31: a polynomial within a quarter, and a factor for each bit above that."""
    fraction, left = math.frexp(min(step * 2**26, 2.0**31 - 1))
    multiplier = math.floor(fraction * 2**31 + 0.5)
    multiplier, left = (2**30, left + 1) if multiplier == 2**31 else (multiplier, left)
    within = distances <= 31 << 26 >> left
    exponent = _times(-(distances * within) << left, multiplier)
    quarters, rest = ~exponent >> 24, exponent & (2**24 - 1)
    x = (rest << 5) - 2**28
    square = _times(x, x)
    tail = _times(scale(_times(square, square), 1, 2, "away") + _times(square, x), round(2**31 / 3)) + square
    centre = round(math.exp(-1 / 8) * 2**31)
    power = centre + _times(x + scale(tail, 1, 1, "away"), centre)
    for bit in range(7):
        power = np.where(quarters >> bit & 1, _times(power, round(math.exp(-(2**bit) / 4) * 2**31)), power)
    return np.where(exponent == 0, 2**31 - 1, power) * within


def _times(a: Array, b: Array | int) -> Array:
    return scale(a, b, 31, "up")


@dataclass(frozen=True)
class NormConstants:
    """For rows of n: 1 / n in Q30, n * epsilon in squared steps, and the factors to Q8 result steps."""

    reciprocal: int
    epsilon: tuple[int, int]
    epsilon_ceiling: int
    gain: tuple[int, int]
    beta: tuple[int, int]

    @classmethod
    def of(cls, given: Mapping[str, Any], length: int) -> "NormConstants":
        epsilon, step = length * given["epsilon"] / given["scale"] ** 2, given["out_scale"] / 256
        gamma = given["gamma_scale"] * 2**15 if given["gamma_scale"] else 1
        return cls(
            round(2**30 / length),
            as_factor(epsilon),
            max(math.ceil(epsilon), 1),
            as_factor(math.sqrt(length) * gamma / 2**29 / step),
            as_factor((given["beta_scale"] or 0) / step),
        )


def layer_norm(x: Array, gamma: Array | None, beta: Array | None, fixed: NormConstants) -> Array:
    """Along the last axis, in steps of the result."""
    centred = x - scale(x.sum(-1, keepdims=True), fixed.reciprocal, 30, "up")
    rest, squares = centred.sum(-1, keepdims=True), (centred * centred).sum(-1, keepdims=True)
    mean = rest * fixed.reciprocal
    # An even shift brings n * (variance + epsilon) to between 2**26 and 2**30.
    half = (leading_zeros(squares + fixed.epsilon_ceiling) - 2) >> 1
    spread = (squares << 2 * half) - scale(rest << 2 * half, mean, 30, "up")
    spread += scale(fixed.epsilon[0], 1, fixed.epsilon[1] - 2 * half, "away")
    root = INVERSE_ROOTS[spread >> 22].astype(np.int64)
    for _ in range(ROOT_STEPS):
        root = scale(root, (3 << 27) - scale(scale(spread, root, 30, "up"), root, 27, "up"), 28, "up")
    # In Q29, the centred row scaled to a length of at most 1.
    unit = scale((centred << half + 14) - scale(mean, 1, 16 - half, "away"), root, 27, "up")
    unit = unit if gamma is None else scale(unit, gamma, 15, "up")
    total = np.clip(scale(unit, *fixed.gain, "up"), -TERM_LIMIT, TERM_LIMIT)
    if beta is not None:
        total += np.clip(scale(beta, *fixed.beta, "up"), -TERM_LIMIT, TERM_LIMIT)
    return scale(total, 1, 8, "away")
