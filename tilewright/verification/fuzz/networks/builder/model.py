"""A TFLite model under construction, and the operators that can be appended to it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tilewright.compiler.frontends.tflite import schema
from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.writer import write_model
from tilewright.isa.dtypes import DTYPES, Array, dtype_name
from tilewright.verification.fuzz.networks.builder.data import UNIFORM_BYTE_RMS, random_array

Shape = Sequence[int]

ACTIVATIONS = {
    None: schema.NO_ACTIVATION,
    "relu": schema.RELU,
    "relu1": schema.RELU_N1_TO_1,
    "relu6": schema.RELU6,
}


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


QUANTIZED = ("i8", "u8", "i16")


@dataclass(frozen=True)
class Handle:
    """A tensor of the model. Each method appends an operator and returns its result.

    `rms` is the expected size of its real values.
    """

    builder: ModelBuilder
    index: int
    rms: float

    @property
    def tensor(self) -> Tensor:
        return self.builder.tensors[self.index]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    @property
    def scale(self) -> Any:
        return self.tensor.scales[0] if self.tensor.scales else None

    @property
    def zero(self) -> Any:
        return self.tensor.zeros[0] if self.tensor.zeros else None

    def like(self, shape: Shape | None = None) -> Handle:
        """A new tensor with this one's type and quantisation."""
        return self.builder.tensor(
            self.shape if shape is None else shape, self.dtype, self.scale, self.zero, self.rms
        )

    def move(self, name: str, shape: Shape, *operands: Any, **options: Any) -> Handle:
        """Any operator that keeps the quantisation."""
        return self.builder.operator(name, [self, *operands], self.like(shape), options)

    def unary(
        self,
        name: str,
        options: Mapping[str, Any] | None = None,
        *,
        dtype: str | None = None,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        """Any operator that keeps the shape."""
        result = self.builder.tensor(self.shape, dtype or self.dtype, scale, zero, self.rms)
        return self.builder.operator(name, [self], result, options)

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

    def matmul(
        self,
        other: Handle,
        *,
        adj_x: bool = False,
        adj_y: bool = False,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        rows, depth = self.shape[-2:][:: -1 if adj_x else 1]
        shape = (
            *np.broadcast_shapes(self.shape[:-2], other.shape[:-2]),
            rows,
            other.shape[-2 if adj_y else -1],
        )
        result = self.builder.tensor(shape, self.dtype, scale, zero, math.sqrt(depth) * self.rms * other.rms)
        return self.builder.operator("BATCH_MATMUL", [self, other], result, {"adj_x": adj_x, "adj_y": adj_y})

    def _binary(
        self,
        name: str,
        other: Handle,
        rms: float,
        *,
        activation: str | None = None,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        result = self.builder.tensor(
            np.broadcast_shapes(self.shape, other.shape), self.dtype, scale, zero, rms
        )
        options = {"fused_activation_function": ACTIVATIONS[activation]} if name != "PRELU" else {}
        return self.builder.operator(name, [self, other], result, options)

    def add(self, other: Handle, **more: Any) -> Handle:
        return self._binary("ADD", other, math.hypot(self.rms, other.rms), **more)

    def sub(self, other: Handle, **more: Any) -> Handle:
        return self._binary("SUB", other, math.hypot(self.rms, other.rms), **more)

    def mul(self, other: Handle, **more: Any) -> Handle:
        return self._binary("MUL", other, self.rms * other.rms, **more)

    def prelu(self, alpha: Handle, **more: Any) -> Handle:
        return self._binary("PRELU", alpha, self.rms * max(1, alpha.rms), **more)

    def maximum(self, other: Handle) -> Handle:
        return self.move("MAXIMUM", np.broadcast_shapes(self.shape, other.shape), other)

    def minimum(self, other: Handle) -> Handle:
        return self.move("MINIMUM", np.broadcast_shapes(self.shape, other.shape), other)

    def reduce(
        self,
        name: str,
        axes: Shape,
        *,
        keep_dims: bool = False,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        shape = (
            np.zeros(self.shape, bool)
            .any(tuple({a % len(self.shape) for a in axes}), keepdims=keep_dims)
            .shape
        )
        if name not in ("MEAN", "SUM"):
            return self.move(name, shape, axes, keep_dims=keep_dims)
        count = math.prod(self.shape) // math.prod(shape) if name == "SUM" else 1
        result = self.builder.tensor(shape, self.dtype, scale, zero, self.rms * count * 0.8)
        return self.builder.operator(name, [self, axes], result, {"keep_dims": keep_dims})

    def mean(self, axes: Shape, **more: Any) -> Handle:
        return self.reduce("MEAN", axes, **more)

    def arg(self, name: str, axis: int, dtype: str = "i32") -> Handle:
        result = self.builder.tensor(np.delete(self.shape, axis).tolist(), dtype)
        return self.builder.operator(name, [self, axis], result, {"output_type": schema.TYPE_CODES[dtype]})

    def softmax(self, beta: float = 1.0, dtype: str | None = None) -> Handle:
        scale, zero = {"i8": (2**-8, -128), "u8": (2**-8, 0), "i16": (2**-16, -32768)}[dtype or self.dtype]
        return self.unary("SOFTMAX", {"beta": beta}, dtype=dtype, scale=scale, zero=zero)

    def logistic(self) -> Handle:
        return self.unary("LOGISTIC", scale=2**-8, zero=0 if self.dtype == "u8" else -128)

    def tanh(self) -> Handle:
        return self.unary("TANH", scale=2**-7, zero=128 if self.dtype == "u8" else 0)

    def quantize(self, dtype: str = "i8", **more: Any) -> Handle:
        return self.unary("QUANTIZE", dtype=dtype, **more)

    def dequantize(self) -> Handle:
        return self.unary("DEQUANTIZE", dtype="f32")

    def reshape(self, shape: Shape) -> Handle:
        return self.move("RESHAPE", np.empty(self.shape, bool).reshape(shape).shape, shape)

    def transpose(self, order: Shape) -> Handle:
        return self.move("TRANSPOSE", [self.shape[axis] for axis in order], order)

    def pad(self, margins: Sequence[Shape], value: int | None = None) -> Handle:
        shape = [size + sum(margin) for size, margin in zip(self.shape, margins, strict=True)]
        if value is None:
            return self.move("PAD", shape, margins)
        fill = self.builder.constant(np.array([value], DTYPES[self.dtype]), self.scale, self.zero)
        return self.move("PADV2", shape, margins, fill)

    def slice(self, starts: Shape, sizes: Shape) -> Handle:
        axes = zip(self.shape, starts, sizes, strict=True)
        return self.move(
            "SLICE", [whole - at if size == -1 else size for whole, at, size in axes], starts, sizes
        )

    def __getitem__(self, key: Any) -> Handle:
        """A STRIDED_SLICE, with the masks that NumPy's notation implies."""
        key = key if isinstance(key, tuple) else (key,)
        masks = dict.fromkeys(
            ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0
        )
        bounds = []
        for at, entry in enumerate(key):
            if isinstance(entry, slice):
                masks["begin_mask"] |= (entry.start is None) << at
                masks["end_mask"] |= (entry.stop is None) << at
                bounds.append((entry.start or 0, entry.stop or 0, entry.step or 1))
            elif entry is None or entry is Ellipsis:
                masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= 1 << at
                bounds.append((0, 0, 1))
            else:
                masks["shrink_axis_mask"] |= 1 << at
                bounds.append((entry, entry + 1, 1))
        return self.move(
            "STRIDED_SLICE", np.empty(self.shape, bool)[key].shape, *zip(*bounds, strict=True), **masks
        )

    def concatenate(self, *others: Handle, axis: int) -> Handle:
        shape = np.concatenate([np.empty(x.shape, bool) for x in (self, *others)], axis).shape
        return self.move("CONCATENATION", shape, *others, axis=axis)

    def pack(self, *others: Handle, axis: int) -> Handle:
        shape = np.stack([np.empty(x.shape, bool) for x in (self, *others)], axis).shape
        return self.move("PACK", shape, *others, axis=axis, values_count=1 + len(others))

    def unpack(self, axis: int) -> list[Handle]:
        results = [self.like(np.delete(self.shape, axis).tolist()) for _ in range(self.shape[axis])]
        return self.builder.operator("UNPACK", [self], results, {"axis": axis, "num": len(results)})

    def split(self, parts: int | Shape, axis: int) -> list[Handle]:
        """Into a number of equal parts, or by a list of sizes of which one may be -1."""
        cuts: int | Shape
        if isinstance(parts, int):
            name, inputs, cuts = "SPLIT", [axis, self], parts
        else:
            sizes = [self.shape[axis] - sum(parts) - 1 if size == -1 else size for size in parts]
            name, inputs, cuts = "SPLIT_V", [self, parts, axis], np.cumsum(sizes)[:-1].tolist()
        results = [self.like(part.shape) for part in np.split(np.empty(self.shape, bool), cuts, axis)]
        return self.builder.operator(name, inputs, results, {"num_splits": len(results)})

    def gather(self, indices: Shape, axis: int) -> Handle:
        return self.move("GATHER", np.empty(self.shape, bool).take(indices, axis).shape, indices, axis=axis)

    def resize(
        self, size: Shape, *, bilinear: bool = False, align_corners: bool = False, half_pixel: bool = False
    ) -> Handle:
        name = "RESIZE_BILINEAR" if bilinear else "RESIZE_NEAREST_NEIGHBOR"
        shape = (self.shape[0], *size, self.shape[3])
        return self.move(name, shape, size, align_corners=align_corners, half_pixel_centers=half_pixel)

    def shape_of(self) -> Handle:
        result = self.builder.tensor((len(self.shape),), "i32")
        return self.builder.operator("SHAPE", [self], result, {"out_type": schema.TYPE_CODES["i32"]})


Results = TypeVar("Results", Handle, list[Handle])


class ModelBuilder:
    """With `extreme`, drawn scales span many decades and zero points favour the ends of their range."""

    def __init__(self, seed: int = 0, *, extreme: bool = False) -> None:
        self.rng, self.extreme = np.random.default_rng(seed), extreme
        self.tensors: list[Tensor] = []
        self.operators: list[Operator] = []
        self.inputs: list[int] = []

    def tensor(
        self,
        shape: Shape,
        dtype: str = "i8",
        scale: float | None = None,
        zero: int | None = None,
        rms: float | None = None,
        **fields: Any,
    ) -> Handle:
        """`rms` is the expected distance of real values from zero; by default that of uniform integers."""
        if dtype in QUANTIZED and "scales" not in fields:
            zero = self._draw_zero(dtype) if zero is None else zero
            info = np.iinfo(DTYPES[dtype])
            span = int(info.max) - int(info.min)
            if scale is None:
                scale = self.draw_scale(dtype) if rms is None else rms * self.rng.uniform(4, 8) / span
            scale = float(np.float32(scale))
            fields |= {"scales": (scale,), "zeros": (zero,)}
            rms = min(rms or math.inf, scale * math.hypot(span * 0.29, zero - info.min - span / 2))
        self.tensors.append(Tensor(f"t{len(self.tensors)}", tuple(map(int, shape)), dtype, **fields))
        return Handle(self, len(self.tensors) - 1, rms or 3.0)

    def input(
        self,
        shape: Shape,
        dtype: str = "i8",
        scale: float | None = None,
        zero: int | None = None,
        **fields: Any,
    ) -> Handle:
        handle = self.tensor(shape, dtype, scale, zero, **fields)
        self.inputs.append(handle.index)
        return handle

    def constant(
        self, data: Any, scale: float | None = None, zero: int | None = None, **fields: Any
    ) -> Handle:
        """Lists and numbers become `i32`."""
        data = data if isinstance(data, np.ndarray) else np.array(data, np.int32)
        return self.tensor(data.shape, dtype_name(data.dtype), scale, zero, data=data, **fields)

    def random_constant(
        self, shape: Shape, dtype: str = "i8", scale: float | None = None, zero: int | None = None
    ) -> Handle:
        return self.constant(random_array(self.rng, shape, dtype), scale, zero)

    def operator(
        self,
        name: str,
        inputs: Sequence[Any],
        results: Results,
        options: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Results:
        """Any operator. An input is a handle, None, or integers. Returns `results`, a handle or a list."""
        handles = [x if x is None or isinstance(x, Handle) else self.constant(x) for x in inputs]
        indices = tuple(ABSENT if x is None else x.index for x in handles)
        outputs = (results.index,) if isinstance(results, Handle) else tuple(x.index for x in results)
        self.operators.append(Operator(name, indices, outputs, options or {}, **fields))
        return results

    def model(self, *outputs: Handle) -> Model:
        results = tuple(x.index for x in outputs)
        return Model(tuple(self.tensors), tuple(self.operators), tuple(self.inputs), results)

    def build(self, *outputs: Handle) -> bytes:
        return write_model(self.model(*outputs))

    def draw_scale(self, dtype: str = "i8") -> float:
        if self.extreme and self.rng.random() < 0.3:
            return 2.0 ** int(self.rng.integers(-10, 3))
        exponent = self.rng.uniform(-5, 1.5) if self.extreme else self.rng.uniform(-2, -1)
        return 10**exponent / (256 if dtype == "i16" else 1)

    def _draw_zero(self, dtype: str) -> int:
        if dtype == "i16":
            return 0
        zero = self.rng.choice([-128, -128, 127, 0]) if self.extreme and self.rng.random() < 0.4 else None
        return int(self.rng.integers(-40, 41) if zero is None else zero) + (128 if dtype == "u8" else 0)
