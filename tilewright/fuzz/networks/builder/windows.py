"""The builder's operators with weights or a sliding window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.compiler.tflite import schema
from tilewright.fuzz.networks.builder.base import ACTIVATIONS, Base, Shape
from tilewright.fuzz.networks.builder.data import UNIFORM_BYTE_RMS
from tilewright.isa.dtypes import DTYPES, Array

if TYPE_CHECKING:
    from tilewright.fuzz.networks.builder.model import Handle


Pair = int | Sequence[int]

PADDINGS = {"same": schema.SAME, "valid": schema.VALID}


def _pair(value: Pair) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value)


def _positions(size: Shape, kernel: Pair, stride: Pair, dilation: Pair, padding: str) -> tuple[int, ...]:
    return tuple(
        math.ceil((n if padding == "same" else n - (k - 1) * d) / s)
        for n, k, s, d in zip(size, _pair(kernel), _pair(stride), _pair(dilation), strict=True)
    )


def _window_options(
    stride: Pair, padding: str, activation: str | None, dilation: Pair | None = None
) -> dict[str, int]:
    options = dict(zip(("stride_h", "stride_w"), _pair(stride), strict=True))
    if dilation is not None:
        options |= zip(("dilation_h_factor", "dilation_w_factor"), _pair(dilation), strict=True)
    return options | {"padding": PADDINGS[padding], "fused_activation_function": ACTIVATIONS[activation]}


class Windows(Base):
    def _weighted(
        self,
        w_shape: Shape,
        axis: int,
        shape: Shape,
        *,
        weights: Array | None = None,
        weight_scale: Any = None,
        bias: Any = True,
        per_channel: bool = True,
        bias_type: str | None = None,
        scale: float | None = None,
        zero: int | None = None,
    ) -> tuple[Handle, Handle | None, Handle]:
        """Weights, bias and result. `bias` is a flag or the values."""
        builder, rng, channels = self.builder, self.builder.rng, w_shape[axis]
        depth = math.prod(w_shape) // channels
        if self.dtype == "f32":
            real = rng.normal(0, depth**-0.5, w_shape).astype(np.float32) if weights is None else weights
            b = builder.random_constant((channels,), "f32") if bias else None
            return builder.constant(real), b, builder.tensor(shape, "f32", rms=math.hypot(self.rms, 3))
        if weights is None:
            weights = rng.integers(-127, 128, w_shape, np.int8)
        if weight_scale is None:
            count = channels if per_channel and self.dtype != "u8" else 1
            weight_scale = builder.draw_scale() / 10 * rng.uniform(0.5, 1.5, count)
            if builder.extreme and count > 2:  # A dying channel, as pruning leaves them.
                weight_scale[rng.integers(count)] *= 10 ** rng.uniform(-12, 0)
        scales = np.atleast_1d(weight_scale).astype(np.float32).astype(float)
        w_zero = 0
        if self.dtype == "u8":
            weights, w_zero = weights.view(np.uint8), int(rng.integers(100, 156))
        w = builder.constant(weights, scales=tuple(scales), zeros=(w_zero,) * len(scales), axis=axis)
        spread = math.sqrt(depth) * UNIFORM_BYTE_RMS * self.rms / self.scale
        if bias is True:
            bias = rng.normal(0, spread / 3, channels)
        if bias is not False:
            data = np.array(bias, DTYPES[bias_type or ("i64" if self.dtype == "i16" else "i32")])
            bias = builder.constant(data, scales=tuple(scales * self.scale), zeros=(0,) * len(scales))
        return (
            w,
            bias or None,
            builder.tensor(shape, self.dtype, scale, zero, spread * self.scale * scales.max()),
        )

    def conv(
        self,
        channels: int,
        kernel: Pair = 3,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: str = "same",
        groups: int = 1,
        activation: str | None = None,
        **more: Any,
    ) -> Handle:
        shape = (self.shape[0], *_positions(self.shape[1:3], kernel, stride, dilation, padding), channels)
        w, bias, result = self._weighted(
            (channels, *_pair(kernel), self.shape[3] // groups), 0, shape, **more
        )
        options = _window_options(stride, padding, activation, dilation)
        if more.get("bias_type") == "i32":
            options["quantized_bias_type"] = schema.TYPE_CODES["i32"]
        return self.builder.operator("CONV_2D", [self, w, bias], result, options)

    def depthwise(
        self,
        kernel: Pair = 3,
        *,
        multiplier: int = 1,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: str = "same",
        activation: str | None = None,
        **more: Any,
    ) -> Handle:
        channels = self.shape[3] * multiplier
        shape = (self.shape[0], *_positions(self.shape[1:3], kernel, stride, dilation, padding), channels)
        w, bias, result = self._weighted((1, *_pair(kernel), channels), 3, shape, **more)
        options = _window_options(stride, padding, activation, dilation) | {"depth_multiplier": multiplier}
        return self.builder.operator(
            "DEPTHWISE_CONV_2D", [self, w, bias][: 3 if bias else 2], result, options
        )

    def transpose_conv(
        self,
        channels: int,
        kernel: Pair = 3,
        *,
        stride: Pair = 2,
        padding: str = "same",
        activation: str | None = None,
        size: Shape | None = None,
        **more: Any,
    ) -> Handle:
        axes = zip(self.shape[1:3], _pair(kernel), _pair(stride), strict=True)
        size = size or [n * s if padding == "same" else (n - 1) * s + k for n, k, s in axes]
        shape = (self.shape[0], *size, channels)
        w, bias, result = self._weighted((channels, *_pair(kernel), self.shape[3]), 0, shape, **more)
        inputs = [shape, w, self, bias][: 4 if bias else 3]
        options = _window_options(stride, padding, activation)
        return self.builder.operator("TRANSPOSE_CONV", inputs, result, options)

    def dense(
        self,
        channels: int,
        *,
        keep_dims: bool = False,
        activation: str | None = None,
        per_channel: bool = False,
        **more: Any,
    ) -> Handle:
        shape = (*self.shape[:-1], channels) if keep_dims else (math.prod(self.shape[:-1]), channels)
        w, bias, result = self._weighted(
            (channels, self.shape[-1]), 0, shape, per_channel=per_channel, **more
        )
        options = {"keep_num_dims": keep_dims, "fused_activation_function": ACTIVATIONS[activation]}
        if more.get("bias_type") == "i32":
            options["quantized_bias_type"] = schema.TYPE_CODES["i32"]
        return self.builder.operator("FULLY_CONNECTED", [self, w, bias], result, options)

    def _pool(
        self,
        name: str,
        window: Pair,
        *,
        stride: Pair | None = None,
        padding: str = "valid",
        activation: str | None = None,
    ) -> Handle:
        stride = stride or window
        shape = (self.shape[0], *_positions(self.shape[1:3], window, stride, 1, padding), self.shape[3])
        height, width = _pair(window)
        options = _window_options(stride, padding, activation)
        return self.move(name, shape, filter_height=height, filter_width=width, **options)

    def average_pool(self, window: Pair = 2, **more: Any) -> Handle:
        return self._pool("AVERAGE_POOL_2D", window, **more)

    def max_pool(self, window: Pair = 2, **more: Any) -> Handle:
        return self._pool("MAX_POOL_2D", window, **more)
