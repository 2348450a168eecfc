"""Directed TFLite models, one for each operator and form that runs wholly on the accelerator."""

import zlib
from functools import partial

import numpy as np

from tilewright.verification.fuzz.networks.builder import ModelBuilder

IMAGE = (1, 7, 6, 5)


def _on(shape, operator, dtype="i8", **quantization):
    return lambda model: operator(model.input(shape, dtype, **quantization))


def _on_two(first, second, method, dtype="i8", scales=(None, None), zeros=(None, None), **more):
    def case(model):
        a, b = (
            model.input(*entry) for entry in zip((first, second), (dtype, dtype), scales, zeros, strict=True)
        )
        return getattr(a, method)(b, **more)

    return case


def _twin(x, shape=None):
    return x.builder.input(x.shape if shape is None else shape, x.dtype, x.scale, x.zero)


def _small_weights(shape):
    return np.random.default_rng(0).integers(-3, 4, shape, np.int8)


def _ties(method, weights_shape, **more):
    """The factor is 1/4, so that a quarter of all sums are ties."""
    exact = {
        "weights": _small_weights(weights_shape),
        "weight_scale": 0.25,
        "scale": 0.5,
        "bias": [1, -2, 3, 0],
    }
    return _on(IMAGE, lambda x: getattr(x, method)(4, **exact, **more), scale=0.5)


def _flatten_by_shape(x):
    batch = x.shape_of()[0]
    rest = x.shape_of().reduce("REDUCE_PROD", [0]).move("FLOOR_DIV", (), batch)
    return x.move("RESHAPE", (x.shape[0], np.prod(x.shape[1:])), batch.pack(rest, axis=0)).dense(4)


def _several_edges(model):
    a, b = model.input(IMAGE), model.input(IMAGE)
    total = a.add(b)
    return [total.max_pool(), a, total, total.reshape((1, -1)), model.random_constant((3,))]


def _computed_weights(x):
    weights = x.builder.input((6, x.shape[-1]), scale=0.01, zero=0)
    result = x.builder.tensor((x.shape[0], 6), rms=x.rms * 3)
    return x.builder.operator("FULLY_CONNECTED", [x, weights, None], result, {"keep_num_dims": False})


_CASES = {
    "conv": _on(IMAGE, lambda x: x.conv(9)),
    "conv_1x1": _on((1, 5, 5, 33), lambda x: x.conv(17, 1, activation="relu")),
    "conv_strided_valid": _on((2, 9, 8, 3), lambda x: x.conv(8, (3, 2), stride=2, padding="valid")),
    "conv_dilated": _on((1, 9, 9, 4), lambda x: x.conv(5, dilation=3, activation="relu6")),
    "conv_kernel_beyond_input": _on((1, 2, 1, 3), lambda x: x.conv(4, (7, 5))),
    "conv_stride_beyond_kernel": _on((1, 11, 9, 2), lambda x: x.conv(3, 2, stride=(4, 3))),
    "conv_per_tensor": _on(IMAGE, lambda x: x.conv(4, per_channel=False, bias=[0] * 4)),
    "conv_grouped": _on((1, 5, 5, 12), lambda x: x.conv(9, groups=3)),
    "conv_ties": _ties("conv", (4, 1, 1, 5), kernel=1),
    "conv_dead_channels": _on(IMAGE, lambda x: x.conv(4, weight_scale=[1e-2, 1e-8, 1e-13, 1e-30])),
    "conv_factor_above_one": _on(
        (1, 8, 8, 1),
        lambda x: x.conv(
            2, 1, weights=np.int8([1, -1]).reshape(2, 1, 1, 1), bias=[1, 2], weight_scale=1, scale=0.7
        ),
        scale=1,
    ),
    "conv_uint8": _on(IMAGE, lambda x: x.conv(6), "u8"),
    "conv_int16": _on(IMAGE, lambda x: x.conv(6), "i16"),
    "conv_int16_narrow_bias": _on(IMAGE, lambda x: x.conv(6, bias_type="i32"), "i16"),
    "depthwise": _on((1, 7, 6, 19), lambda x: x.depthwise()),
    "depthwise_multiplier": _on(IMAGE, lambda x: x.depthwise(multiplier=3, stride=2)),
    "depthwise_dilated": _on((2, 9, 9, 4), lambda x: x.depthwise((2, 5), dilation=(3, 2))),
    "depthwise_no_bias": _on(IMAGE, lambda x: x.depthwise(bias=False)),
    "depthwise_uint8": _on(IMAGE, lambda x: x.depthwise(), "u8"),
    "depthwise_int16": _on(IMAGE, lambda x: x.depthwise(), "i16"),
    "transpose_conv": _on((1, 4, 3, 5), lambda x: x.transpose_conv(6)),
    "transpose_conv_valid": _on(
        (2, 3, 3, 4), lambda x: x.transpose_conv(3, 4, stride=(3, 1), padding="valid")
    ),
    "transpose_conv_gaps": _on((1, 3, 3, 4), lambda x: x.transpose_conv(3, 2, stride=3, activation="relu")),
    "transpose_conv_int16": _on((1, 4, 3, 5), lambda x: x.transpose_conv(6), "i16"),
    "dense": _on((1, 70), lambda x: x.dense(19)),
    "dense_batch_per_channel": _on((5, 33), lambda x: x.dense(17, per_channel=True, activation="relu")),
    "dense_keep_dims_no_bias": _on((2, 3, 9), lambda x: x.dense(4, keep_dims=True, bias=False)),
    "dense_ties": _ties("dense", (4, 5)),
    "dense_computed_weights": _on((3, 10), _computed_weights),
    "dense_uint8": _on((3, 20), lambda x: x.dense(7), "u8"),
    "dense_int16": _on((9, 40), lambda x: x.dense(18), "i16"),
    "dense_int16_per_channel": _on((9, 40), lambda x: x.dense(18, per_channel=True), "i16"),
    "batch_matmul": _on_two((3, 5, 9), (3, 9, 7), "matmul"),
    "batch_matmul_adjoint": _on_two((2, 9, 5), (7, 9), "matmul", adj_x=True, adj_y=True),
    "batch_matmul_broadcast": _on_two((2, 1, 4, 6), (3, 6, 5), "matmul"),
    "add": _on_two(IMAGE, IMAGE, "add", activation="relu"),
    "add_ties": _on_two(IMAGE, IMAGE, "add", scales=(0.5, 0.5), scale=1),
    "add_broadcast_both": _on_two((2, 1, 6, 1), (5, 1, 3), "add"),
    "add_scalar": _on_two(IMAGE, (), "add"),
    "add_distant_scales": _on_two(IMAGE, IMAGE, "add", scales=(1e-12, 1), zeros=(127, -128)),
    "add_uint8": _on_two(IMAGE, IMAGE, "add", "u8"),
    "add_int16": _on_two(IMAGE, IMAGE, "add", "i16"),
    "sub_coarser_first": _on_two(IMAGE, IMAGE, "sub", scales=(0.1, 0.03)),
    "sub_coarser_second": _on_two(IMAGE, (5,), "sub", scales=(0.03, 0.1)),
    "sub_int16": _on_two(IMAGE, IMAGE, "sub", "i16"),
    "mul": _on_two(IMAGE, IMAGE, "mul"),
    "mul_broadcast": _on_two(IMAGE, (1, 1, 1, 5), "mul", zeros=(-128, 127), activation="relu1"),
    "mul_int16": _on_two(IMAGE, IMAGE, "mul", "i16"),
    "maximum": _on(IMAGE, lambda x: x.maximum(_twin(x))),
    "minimum_broadcast": _on(IMAGE, lambda x: x.minimum(_twin(x, (6, 1)))),
    "average_pool": _on((1, 8, 6, 5), lambda x: x.average_pool()),
    "average_pool_same": _on(IMAGE, lambda x: x.average_pool((4, 3), stride=(2, 1), padding="same")),
    "average_pool_wide_sum": _on((1, 18, 17, 3), lambda x: x.average_pool((18, 17))),
    "average_pool_uint8": _on(IMAGE, lambda x: x.average_pool(3, stride=1, padding="same"), "u8"),
    "average_pool_int16": _on(IMAGE, lambda x: x.average_pool(2, padding="same"), "i16"),
    "max_pool": _on((2, 8, 6, 5), lambda x: x.max_pool()),
    "max_pool_same": _on(IMAGE, lambda x: x.max_pool(3, stride=2, padding="same", activation="relu6")),
    "max_pool_window_beyond_input": _on((1, 2, 3, 4), lambda x: x.max_pool(9, stride=1, padding="same")),
    "mean": _on(IMAGE, lambda x: x.mean((1, 2))),
    "mean_same_scale": _on(IMAGE, lambda x: x.mean((1, 2), keep_dims=True, scale=x.scale, zero=x.zero)),
    "mean_separate_axes": _on((3, 4, 5, 6), lambda x: x.mean((0, -1))),
    "mean_large_offset": _on((1, 24, 24, 3), lambda x: x.mean((1, 2)), zero=-128),
    "mean_int16": _on(IMAGE, lambda x: x.mean((1, 2)), "i16"),
    "sum": _on(IMAGE, lambda x: x.reduce("SUM", (2,))),
    "reduce_max": _on(IMAGE, lambda x: x.reduce("REDUCE_MAX", (1, 3), keep_dims=True)),
    "reduce_min_to_scalar": _on((4, 5), lambda x: x.reduce("REDUCE_MIN", (0, 1))),
    "arg_max": _on((6, 200), lambda x: x.arg("ARG_MAX", -1)),
    "arg_max_int64": _on((5, 3, 9), lambda x: x.arg("ARG_MAX", 2, "i64")),
    "arg_max_long": _on((2, 1001), lambda x: x.arg("ARG_MAX", 1), "u8"),
    "arg_min": _on((3, 256, 4), lambda x: x.arg("ARG_MIN", 1)),
    "softmax": _on((4, 10), lambda x: x.softmax()),
    "softmax_coarse": _on((8, 7), lambda x: x.softmax(2.5), scale=0.9),
    "softmax_flat": _on((2, 300), lambda x: x.softmax(), scale=1e-4),
    "softmax_one_class": _on((3, 1), lambda x: x.softmax()),
    "softmax_uint8": _on((2, 3, 12), lambda x: x.softmax(), "u8"),
    "softmax_to_int16": _on((4, 10), lambda x: x.softmax(dtype="i16")),
    "relu": _on(IMAGE, lambda x: x.move("RELU", x.shape)),
    "relu6_rescaled": _on(IMAGE, lambda x: x.unary("RELU6", scale=6 / 255, zero=-128), scale=0.07),
    "relu_n1_to_1": _on(IMAGE, lambda x: x.unary("RELU_N1_TO_1"), scale=0.02),
    "relu_0_to_1": _on(IMAGE, lambda x: x.unary("RELU_0_TO_1"), scale=0.02),
    "leaky_relu": _on(IMAGE, lambda x: x.unary("LEAKY_RELU", {"alpha": 0.2})),
    "prelu": _on(IMAGE, lambda x: x.prelu(x.builder.random_constant((1, 1, 5), scale=0.004))),
    "hard_swish": _on(IMAGE, lambda x: x.unary("HARD_SWISH")),
    "logistic": _on(IMAGE, lambda x: x.logistic()),
    "tanh": _on(IMAGE, lambda x: x.tanh()),
    "tanh_uint8": _on(IMAGE, lambda x: x.tanh(), "u8"),
    "quantize": _on(IMAGE, lambda x: x.quantize()),
    "quantize_ties": _on(IMAGE, lambda x: x.quantize(scale=1), scale=0.25),
    "quantize_to_int16": _on(IMAGE, lambda x: x.quantize("i16")),
    "quantize_from_int16": _on(IMAGE, lambda x: x.quantize("i8"), "i16"),
    "uint8_edges": _on(
        IMAGE, lambda x: x.quantize(scale=x.scale, zero=x.zero - 128).conv(4).quantize("u8"), "u8"
    ),
    "cast": _on(IMAGE, lambda x: x.unary("CAST", dtype="i32")),
    "reshape": _on(IMAGE, lambda x: x.reshape((-1, 10))),
    "reshape_by_shape_arithmetic": _on((2, 3, 4, 2), _flatten_by_shape),
    "squeeze": _on((1, 5, 1, 3), lambda x: x.move("SQUEEZE", (1, 5, 3), squeeze_dims=[-2])),
    "expand_dims": _on((5, 3), lambda x: x.move("EXPAND_DIMS", (5, 3, 1), -1)),
    "transpose": _on((2, 7, 6, 5), lambda x: x.transpose((0, 3, 1, 2))),
    "depth_to_space": _on((2, 3, 2, 12), lambda x: x.move("DEPTH_TO_SPACE", (2, 6, 4, 3), block_size=2)),
    "space_to_depth": _on((2, 6, 4, 3), lambda x: x.move("SPACE_TO_DEPTH", (2, 3, 2, 12), block_size=2)),
    "pad": _on(IMAGE, lambda x: x.pad(((0, 0), (1, 2), (0, 3), (0, 0)))),
    "pad_with_value": _on(IMAGE, lambda x: x.pad(((1, 0), (0, 0), (2, 1), (1, 2)), -77)),
    "concatenation": _on(IMAGE, lambda x: x.concatenate(_twin(x, (1, 7, 6, 2)), x, axis=-1)),
    "concatenation_uint8_rescaled": _on(
        IMAGE, lambda x: x.concatenate(x.builder.input(IMAGE, "u8"), axis=1), "u8"
    ),
    "pack": _on((4, 5), lambda x: x.pack(_twin(x), _twin(x), axis=1)),
    "unpack": _on((4, 3, 5), lambda x: x.unpack(1)),
    "split": _on(IMAGE, lambda x: x.split(3, 2)),
    "split_v": _on(IMAGE, lambda x: x.split([1, -1, 2], -1)),
    "slice": _on(IMAGE, lambda x: x.slice((0, 2, 1, 1), (1, 3, -1, 3))),
    "strided_slice": _on(IMAGE, lambda x: x[:, 1:-1:2, ::-1, -2:0:-2]),
    "strided_slice_masks": _on((4, 5, 6), lambda x: x[-1, None, ..., 1::3]),
    "gather": _on(IMAGE, lambda x: x.gather([[4, 0], [0, 5]], 2)),
    "nearest_doubled": _on((2, 3, 4, 5), lambda x: x.resize((6, 8), half_pixel=True)),
    "nearest": _on(IMAGE, lambda x: x.resize((10, 4))),
    "nearest_align_corners": _on(IMAGE, lambda x: x.resize((5, 11), align_corners=True)),
    "bilinear": _on(IMAGE, lambda x: x.resize((10, 4), bilinear=True)),
    "bilinear_half_pixel": _on((2, 3, 4, 5), lambda x: x.resize((6, 8), bilinear=True, half_pixel=True)),
    "bilinear_align_corners": _on(IMAGE, lambda x: x.resize((9, 11), bilinear=True, align_corners=True)),
    "several_edges": _several_edges,
}


def _build(name):
    model = ModelBuilder(zlib.crc32(name.encode()))
    results = _CASES[name](model)
    return model.build(*(results if isinstance(results, list) else [results]))


OPERATOR_CASES = {name: partial(_build, name) for name in _CASES}
