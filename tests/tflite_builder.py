"""Writes TFLite models for tests.

    model = ModelBuilder(seed=1)
    x = model.input((1, 9, 7, 3)).conv(8, 3, stride=2, activation="relu")
    content = model.build(x.add(x.depthwise(3)).mean((1, 2)).dense(10).softmax())

Weights are random. A result's `scale` and `zero` may be given; otherwise they are drawn so that few values
saturate. Shapes are worked out here, independently of the importer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tilewright.compiler.tflite import schema
from tilewright.compiler.tflite.model import ABSENT, Model, Operator, Tensor
from tilewright.compiler.tflite.reader import read_model
from tilewright.compiler.tflite.writer import write_model
from tilewright.isa.dtypes import DTYPES, dtype_name

ACTIVATIONS = {
    None: schema.NO_ACTIVATION,
    "relu": schema.RELU,
    "relu1": schema.RELU_N1_TO_1,
    "relu6": schema.RELU6,
}
PADDINGS = {"same": schema.SAME, "valid": schema.VALID}
QUANTIZED = ("i8", "u8", "i16")
UNIFORM_BYTE_RMS = 74


def random_array(rng, shape, dtype):
    if dtype == "f32":
        return rng.normal(0, 3, shape).astype(np.float32)
    info = np.iinfo(DTYPES[dtype])
    return rng.integers(info.min, info.max, shape, DTYPES[dtype], endpoint=True)


def random_inputs(content, seed=0):
    """One random array for each input of a model."""
    model, rng = read_model(content), np.random.default_rng(seed)
    return [random_array(rng, model.tensors[at].shape, model.tensors[at].dtype) for at in model.inputs]


def with_random_weights(content, seed=0):
    """A copy of an int8 model with dense random weights, scaled to keep a spread of values in each layer."""
    model, rng = read_model(content), np.random.default_rng(seed)
    tensors = list(model.tensors)
    for operator in model.operators:
        if operator.name not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            continue
        x, w, result = (tensors[at] for at in (*operator.inputs[:2], operator.outputs[0]))
        spread = math.sqrt(w.data.size / result.shape[-1]) * UNIFORM_BYTE_RMS * 50
        scales = rng.uniform(45, 75, len(w.scales)) / spread * result.scales[0] / x.scales[0]
        data = rng.integers(-127, 128, w.shape, np.int8)
        tensors[operator.inputs[1]] = replace(w, data=data, scales=tuple(scales))
        for at in set(operator.inputs[2:]) - {ABSENT}:
            data = rng.normal(0, spread / 4, tensors[at].shape).astype(np.int32)
            tensors[at] = replace(tensors[at], data=data, scales=tuple(scales * x.scales[0]))
    return write_model(replace(model, tensors=tuple(tensors)))


class ModelBuilder:
    """With `extreme`, drawn scales span many decades and zero points favour the ends of their range."""

    def __init__(self, seed=0, *, extreme=False):
        self.rng, self.extreme = np.random.default_rng(seed), extreme
        self.tensors, self.operators, self.inputs = [], [], []

    def tensor(self, shape, dtype="i8", scale=None, zero=None, rms=None, **fields):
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

    def input(self, shape, dtype="i8", scale=None, zero=None, **fields):
        handle = self.tensor(shape, dtype, scale, zero, **fields)
        self.inputs.append(handle.index)
        return handle

    def constant(self, data, scale=None, zero=None, **fields):
        """Lists and numbers become `i32`."""
        data = data if isinstance(data, np.ndarray) else np.array(data, np.int32)
        return self.tensor(data.shape, dtype_name(data.dtype), scale, zero, data=data, **fields)

    def random_constant(self, shape, dtype="i8", scale=None, zero=None):
        return self.constant(random_array(self.rng, shape, dtype), scale, zero)

    def operator(self, name, inputs, results, options=None, **fields):
        """Any operator. An input is a handle, None, or integers. Returns `results`, a handle or a list."""
        handles = [x if x is None or isinstance(x, Handle) else self.constant(x) for x in inputs]
        indices = tuple(ABSENT if x is None else x.index for x in handles)
        outputs = tuple(x.index for x in (results if isinstance(results, list) else [results]))
        self.operators.append(Operator(name, indices, outputs, options or {}, **fields))
        return results

    def model(self, *outputs):
        results = tuple(x.index for x in outputs)
        return Model(tuple(self.tensors), tuple(self.operators), tuple(self.inputs), results)

    def build(self, *outputs):
        return write_model(self.model(*outputs))

    def draw_scale(self, dtype="i8"):
        if self.extreme and self.rng.random() < 0.3:
            return 2.0 ** int(self.rng.integers(-10, 3))
        exponent = self.rng.uniform(-5, 1.5) if self.extreme else self.rng.uniform(-2, -1)
        return 10**exponent / (256 if dtype == "i16" else 1)

    def _draw_zero(self, dtype):
        if dtype == "i16":
            return 0
        zero = self.rng.choice([-128, -128, 127, 0]) if self.extreme and self.rng.random() < 0.4 else None
        return int(self.rng.integers(-40, 41) if zero is None else zero) + (128 if dtype == "u8" else 0)


def _pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def _positions(size, kernel, stride, dilation, padding):
    return tuple(
        math.ceil((n if padding == "same" else n - (k - 1) * d) / s)
        for n, k, s, d in zip(size, _pair(kernel), _pair(stride), _pair(dilation), strict=True)
    )


def _window_options(stride, padding, activation, dilation=None):
    options = dict(zip(("stride_h", "stride_w"), _pair(stride), strict=True))
    if dilation is not None:
        options |= zip(("dilation_h_factor", "dilation_w_factor"), _pair(dilation), strict=True)
    return options | {"padding": PADDINGS[padding], "fused_activation_function": ACTIVATIONS[activation]}


@dataclass(frozen=True)
class Handle:
    """A tensor of a model being built. Each method appends an operator and returns its result."""

    builder: ModelBuilder
    index: int
    rms: float

    @property
    def tensor(self):
        return self.builder.tensors[self.index]

    @property
    def shape(self):
        return self.tensor.shape

    @property
    def dtype(self):
        return self.tensor.dtype

    @property
    def scale(self):
        return self.tensor.scales[0] if self.tensor.scales else None

    @property
    def zero(self):
        return self.tensor.zeros[0] if self.tensor.zeros else None

    def like(self, shape=None):
        """A new tensor with this one's type and quantisation."""
        return self.builder.tensor(
            self.shape if shape is None else shape, self.dtype, self.scale, self.zero, self.rms
        )

    def move(self, name, shape, *operands, **options):
        """Any operator that keeps the quantisation."""
        return self.builder.operator(name, [self, *operands], self.like(shape), options)

    def unary(self, name, options=None, *, dtype=None, scale=None, zero=None):
        """Any operator that keeps the shape."""
        result = self.builder.tensor(self.shape, dtype or self.dtype, scale, zero, self.rms)
        return self.builder.operator(name, [self], result, options)

    def _weighted(
        self,
        w_shape,
        axis,
        shape,
        *,
        weights=None,
        weight_scale=None,
        bias=True,
        per_channel=True,
        bias_type=None,
        scale=None,
        zero=None,
    ):
        """Weights, bias and result. `bias` is a flag or the values."""
        builder, rng, channels = self.builder, self.builder.rng, w_shape[axis]
        depth = math.prod(w_shape) // channels
        if self.dtype == "f32":
            w = rng.normal(0, depth**-0.5, w_shape).astype(np.float32) if weights is None else weights
            b = builder.random_constant((channels,), "f32") if bias else None
            return builder.constant(w), b, builder.tensor(shape, "f32")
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
        self, channels, kernel=3, *, stride=1, dilation=1, padding="same", groups=1, activation=None, **more
    ):
        shape = (self.shape[0], *_positions(self.shape[1:3], kernel, stride, dilation, padding), channels)
        w, bias, result = self._weighted(
            (channels, *_pair(kernel), self.shape[3] // groups), 0, shape, **more
        )
        options = _window_options(stride, padding, activation, dilation)
        if more.get("bias_type") == "i32":
            options["quantized_bias_type"] = schema.TYPE_CODES["i32"]
        return self.builder.operator("CONV_2D", [self, w, bias], result, options)

    def depthwise(
        self, kernel=3, *, multiplier=1, stride=1, dilation=1, padding="same", activation=None, **more
    ):
        channels = self.shape[3] * multiplier
        shape = (self.shape[0], *_positions(self.shape[1:3], kernel, stride, dilation, padding), channels)
        w, bias, result = self._weighted((1, *_pair(kernel), channels), 3, shape, **more)
        options = _window_options(stride, padding, activation, dilation) | {"depth_multiplier": multiplier}
        return self.builder.operator(
            "DEPTHWISE_CONV_2D", [self, w, bias][: 3 if bias else 2], result, options
        )

    def transpose_conv(
        self, channels, kernel=3, *, stride=2, padding="same", activation=None, size=None, **more
    ):
        axes = zip(self.shape[1:3], _pair(kernel), _pair(stride), strict=True)
        size = size or [n * s if padding == "same" else (n - 1) * s + k for n, k, s in axes]
        shape = (self.shape[0], *size, channels)
        w, bias, result = self._weighted((channels, *_pair(kernel), self.shape[3]), 0, shape, **more)
        inputs = [shape, w, self, bias][: 4 if bias else 3]
        options = _window_options(stride, padding, activation)
        return self.builder.operator("TRANSPOSE_CONV", inputs, result, options)

    def dense(self, channels, *, keep_dims=False, activation=None, per_channel=False, **more):
        shape = (*self.shape[:-1], channels) if keep_dims else (math.prod(self.shape[:-1]), channels)
        w, bias, result = self._weighted(
            (channels, self.shape[-1]), 0, shape, per_channel=per_channel, **more
        )
        options = {"keep_num_dims": keep_dims, "fused_activation_function": ACTIVATIONS[activation]}
        if more.get("bias_type") == "i32":
            options["quantized_bias_type"] = schema.TYPE_CODES["i32"]
        return self.builder.operator("FULLY_CONNECTED", [self, w, bias], result, options)

    def matmul(self, other, *, adj_x=False, adj_y=False, scale=None, zero=None):
        rows, depth = self.shape[-2:][:: -1 if adj_x else 1]
        shape = (
            *np.broadcast_shapes(self.shape[:-2], other.shape[:-2]),
            rows,
            other.shape[-2 if adj_y else -1],
        )
        result = self.builder.tensor(shape, self.dtype, scale, zero, math.sqrt(depth) * self.rms * other.rms)
        return self.builder.operator("BATCH_MATMUL", [self, other], result, {"adj_x": adj_x, "adj_y": adj_y})

    def _binary(self, name, other, rms, *, activation=None, scale=None, zero=None):
        result = self.builder.tensor(
            np.broadcast_shapes(self.shape, other.shape), self.dtype, scale, zero, rms
        )
        options = {"fused_activation_function": ACTIVATIONS[activation]} if name != "PRELU" else {}
        return self.builder.operator(name, [self, other], result, options)

    def add(self, other, **more):
        return self._binary("ADD", other, math.hypot(self.rms, other.rms), **more)

    def sub(self, other, **more):
        return self._binary("SUB", other, math.hypot(self.rms, other.rms), **more)

    def mul(self, other, **more):
        return self._binary("MUL", other, self.rms * other.rms, **more)

    def prelu(self, alpha, **more):
        return self._binary("PRELU", alpha, self.rms * max(1, alpha.rms), **more)

    def maximum(self, other):
        return self.move("MAXIMUM", np.broadcast_shapes(self.shape, other.shape), other)

    def minimum(self, other):
        return self.move("MINIMUM", np.broadcast_shapes(self.shape, other.shape), other)

    def _pool(self, name, window, *, stride=None, padding="valid", activation=None):
        stride = stride or window
        shape = (self.shape[0], *_positions(self.shape[1:3], window, stride, 1, padding), self.shape[3])
        height, width = _pair(window)
        options = _window_options(stride, padding, activation)
        return self.move(name, shape, filter_height=height, filter_width=width, **options)

    def average_pool(self, window=2, **more):
        return self._pool("AVERAGE_POOL_2D", window, **more)

    def max_pool(self, window=2, **more):
        return self._pool("MAX_POOL_2D", window, **more)

    def reduce(self, name, axes, *, keep_dims=False, scale=None, zero=None):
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

    def mean(self, axes, **more):
        return self.reduce("MEAN", axes, **more)

    def arg(self, name, axis, dtype="i32"):
        result = self.builder.tensor(np.delete(self.shape, axis), dtype)
        return self.builder.operator(name, [self, axis], result, {"output_type": schema.TYPE_CODES[dtype]})

    def softmax(self, beta=1.0, dtype=None):
        scale, zero = {"i8": (2**-8, -128), "u8": (2**-8, 0), "i16": (2**-16, -32768)}[dtype or self.dtype]
        return self.unary("SOFTMAX", {"beta": beta}, dtype=dtype, scale=scale, zero=zero)

    def logistic(self):
        return self.unary("LOGISTIC", scale=2**-8, zero=0 if self.dtype == "u8" else -128)

    def tanh(self):
        return self.unary("TANH", scale=2**-7, zero=128 if self.dtype == "u8" else 0)

    def quantize(self, dtype="i8", **more):
        return self.unary("QUANTIZE", dtype=dtype, **more)

    def dequantize(self):
        return self.unary("DEQUANTIZE", dtype="f32")

    def reshape(self, shape):
        return self.move("RESHAPE", np.empty(self.shape, bool).reshape(shape).shape, shape)

    def transpose(self, order):
        return self.move("TRANSPOSE", [self.shape[axis] for axis in order], order)

    def pad(self, margins, value=None):
        shape = [size + sum(margin) for size, margin in zip(self.shape, margins, strict=True)]
        if value is None:
            return self.move("PAD", shape, margins)
        fill = self.builder.constant(np.array([value], DTYPES[self.dtype]), self.scale, self.zero)
        return self.move("PADV2", shape, margins, fill)

    def slice(self, starts, sizes):
        axes = zip(self.shape, starts, sizes, strict=True)
        return self.move(
            "SLICE", [whole - at if size == -1 else size for whole, at, size in axes], starts, sizes
        )

    def __getitem__(self, key):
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

    def concatenate(self, *others, axis):
        shape = np.concatenate([np.empty(x.shape, bool) for x in (self, *others)], axis).shape
        return self.move("CONCATENATION", shape, *others, axis=axis)

    def pack(self, *others, axis):
        shape = np.stack([np.empty(x.shape, bool) for x in (self, *others)], axis).shape
        return self.move("PACK", shape, *others, axis=axis, values_count=1 + len(others))

    def unpack(self, axis):
        results = [self.like(np.delete(self.shape, axis)) for _ in range(self.shape[axis])]
        return self.builder.operator("UNPACK", [self], results, {"axis": axis, "num": len(results)})

    def split(self, parts, axis):
        """Into a number of equal parts, or by a list of sizes of which one may be -1."""
        if isinstance(parts, int):
            name, inputs, cuts = "SPLIT", [axis, self], parts
        else:
            sizes = [self.shape[axis] - sum(parts) - 1 if size == -1 else size for size in parts]
            name, inputs, cuts = "SPLIT_V", [self, parts, axis], np.cumsum(sizes)[:-1]
        results = [self.like(part.shape) for part in np.split(np.empty(self.shape, bool), cuts, axis)]
        return self.builder.operator(name, inputs, results, {"num_splits": len(results)})

    def gather(self, indices, axis):
        return self.move("GATHER", np.empty(self.shape, bool).take(indices, axis).shape, indices, axis=axis)

    def resize(self, size, *, bilinear=False, align_corners=False, half_pixel=False):
        name = "RESIZE_BILINEAR" if bilinear else "RESIZE_NEAREST_NEIGHBOR"
        shape = (self.shape[0], *size, self.shape[3])
        return self.move(name, shape, size, align_corners=align_corners, half_pixel_centers=half_pixel)

    def shape_of(self):
        result = self.builder.tensor((len(self.shape),), "i32")
        return self.builder.operator("SHAPE", [self], result, {"out_type": schema.TYPE_CODES["i32"]})
