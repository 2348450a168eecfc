"""x * relu6(x + 3) / 6 in the 16-bit fixed-point arithmetic of LiteRT's reference kernel."""

from collections.abc import Callable

import numpy as np

from tilewright.compiler.library.quantized.scaling import Quantization, limits, to_factor
from tilewright.compiler.refusals import NotExact
from tilewright.golden.numerics import scale
from tilewright.isa.dtypes import Array

_EXTRA_BITS = 7


def hard_swish_function(source: Quantization, target: Quantization) -> Callable[[Array], Array]:
    fine_scale = np.float32(source.scale) / np.float32(1 << _EXTRA_BITS)
    output_multiplier, output_exponent = _short_factor(fine_scale / np.float32(target.scale))
    gate_multiplier, gate_exponent = _short_factor(fine_scale / np.float32(3 / 32768))
    if output_exponent > 0:
        raise NotExact("its output scale is too fine for its input")
    if min(output_exponent, gate_exponent) < -15:
        raise NotExact("its scales need a 16-bit value shifted by more than 15 bits")

    def function(q: Array) -> Array:
        fine = (q - source.zero) << _EXTRA_BITS
        # The gate is x / 3 saturated to [-1, 1]. Its last doubling comes after the product, so that
        # the earlier saturation cannot show.
        gate = scale(_saturate(fine << max(gate_exponent - 1, 0)), gate_multiplier, 15, "up")
        gate = _saturate(gate * 2) if gate_exponent > 0 else scale(gate, 1, -gate_exponent, "away")
        product = ((gate + (1 << 15)) >> 1) * scale(fine, output_multiplier, 15, "up")
        truncated = np.sign(product) * (np.abs(product) >> 15)
        return scale(truncated, 1, -output_exponent, "away") + target.zero

    return function


def _short_factor(real: np.floating) -> tuple[int, int]:
    """A 15-bit fraction and the power of two that multiplies it."""
    multiplier, shift = to_factor(float(real))
    return min((multiplier + 0x8000) >> 16, 0x7FFF), 31 - shift


def _saturate(x: Array) -> Array:
    return np.clip(x, *limits("i16"))
