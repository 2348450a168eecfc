"""What the operators with weights and a bias share."""

from dataclasses import dataclass, replace

import numpy as np

from tilewright.compiler.frontends.tflite.node import Node, quantization
from tilewright.compiler.library.quantized.matrix import Arithmetic
from tilewright.compiler.library.quantized.scaling import Factor, reach, to_factor
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value
from tilewright.isa.spec.expression import MAX_SHIFT

_WEIGHT_TYPES = {"i8": "i8", "u8": "u8", "i16": "i8"}


@dataclass(frozen=True)
class Weighted:
    """For each channel, the real factor from sums to results and the greatest magnitude of a sum.

    `arithmetic` is complete but for its factors and rounding.
    """

    arithmetic: Arithmetic
    reals: list[float]
    largest: list[int]

    def rounded_twice(self) -> Arithmetic:
        factors = [to_factor(real, largest) for real, largest in zip(self.reals, self.largest, strict=True)]
        return replace(self.arithmetic, factors=factors, rounding="double")

    def rounded_for_wide_sums(self) -> Arithmetic:
        """Kernels that sum in 64 bits cut the multiplier to 15 bits and round once."""
        factors = []
        for multiplier, shift in map(to_factor, self.reals):
            supported(24 <= shift <= MAX_SHIFT, "its results are over 128 times finer than its sums")
            factors.append(Factor(min((multiplier + 0x8000) >> 16, 0x7FFF), shift - 16))
        pairs = zip(self.reals, self.largest, strict=True)
        supported(all(real * largest < 2**30 for real, largest in pairs), "scaling could overflow 32 bits")
        return replace(self.arithmetic, factors=factors, rounding="up")


def weighted(node: Node, x_index: int, w_index: int, bias_index: int, channel_axis: int) -> Weighted:
    x, w = node.input(x_index), node.input(w_index)
    dtype = node.same_type(_WEIGHT_TYPES, x_index)
    supported(w.dtype == _WEIGHT_TYPES[dtype], f"the accelerator has no form of it for {w.dtype} weights")
    source, target = quantization(x), quantization(node.output)
    channels = w.shape[channel_axis]
    supported(w.scales, "its weights have no scale")
    require(len(w.scales) == 1 or w.axis == channel_axis, "its weights' scales are not by output channel")
    supported(len(set(w.zeros)) == 1, "its weights have a zero point for each channel")
    w_zero = w.zeros[0]
    if dtype == "i16":
        require(source.zero == target.zero == 0, "16-bit values must have the zero point 0")
        supported(w.data is not None, "with 16-bit values its weights must be constant")

    if w.data is None:
        largest = np.full(channels, reach(w.dtype, w_zero) * int(np.prod(w.shape)) // channels)
    else:
        magnitudes = np.abs(np.moveaxis(w.data, channel_axis, 0).astype(np.int16) - w_zero)
        largest = magnitudes.reshape(channels, -1).sum(axis=1, dtype=np.int64)
    bias, bias_reach = _bias(node, bias_index, channels)
    bounds = [
        int(size) * reach(dtype, source.zero) + extra for size, extra in zip(largest, bias_reach, strict=True)
    ]
    if dtype == "i16":
        supported(max(bounds) < 2**31, "its weights and bias could overflow a 32-bit sum")

    scales = w.scales if len(w.scales) > 1 else w.scales * channels
    return Weighted(
        Arithmetic(source.zero, w_zero, bias, zero=target.zero, bounds=node.activation_bounds(), dtype=dtype),
        [source.scale * scale / target.scale for scale in scales],
        # 8-bit kernels wrap at 32 bits, as the accelerator does.
        [min(bound, 2**31) for bound in bounds],
    )


def _bias(node: Node, index: int, channels: int) -> tuple[Value | None, list[int]]:
    """The bias unless it is all zero, and the greatest magnitude of each entry."""
    if not node.has(index):
        return None, [0] * channels
    bias = node.input(index)
    require(np.prod(bias.shape) == channels, f"its bias {list(bias.shape)} does not fit {channels} channels")
    allowed = ("i32", "i64") if node.output.dtype == "i16" else ("i32",)
    require(bias.dtype in allowed, f"its bias is {bias.dtype}")
    if bias.data is None:
        return node.builder.reshape(node.value(index), (channels,)), [2**31] * channels
    entries = bias.data.reshape(-1)
    value = node.builder.constant(entries.astype(np.int32), "bias") if entries.any() else None
    return value, [abs(entry) for entry in entries.tolist()]
