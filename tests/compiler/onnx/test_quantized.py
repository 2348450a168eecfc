"""int8 models in QDQ and QOperator form, against ONNX Runtime."""

import numpy as np
import pytest

import tilewright
from tests.support.quantized_models import Net, check, host_layers

f32, i8, u8 = np.float32, np.int8, np.uint8
MS = {"domain": "com.microsoft"}
FORMS = [
    ("QDQ", "QInt8", "QInt8", True),
    ("QDQ", "QUInt8", "QUInt8", True),
    ("QOperator", "QUInt8", "QUInt8", False),
    pytest.param("QDQ", "QUInt8", "QInt8", False, marks=pytest.mark.full),
    pytest.param("QOperator", "QUInt8", "QUInt8", True, marks=pytest.mark.full),
]


def cnn(n):
    x = n.Relu(n.Conv(n.input(1, 3, 14, 14), n.weights(8, 3, 3, 3), n.weights(8), pads=[1, 1, 1, 1]))
    x = n.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    y = n.Clip(n.Conv(x, n.weights(8, 1, 3, 3), group=8, auto_pad="SAME_UPPER"), f32(0), f32(6))
    gate = n.Sigmoid(n.Conv(n.GlobalAveragePool(y), n.weights(8, 8, 1, 1), n.weights(8)))
    y = n.Concat(n.Add(n.Mul(y, gate), x), n.LeakyRelu(n.Conv(x, n.weights(4, 4, 1, 1), group=2)), axis=1)
    y = n.Reshape(n.AveragePool(y, kernel_shape=[3, 3], strides=[2, 2]), np.array([1, -1]))
    y = n.MatMul(n.Gemm(y, n.weights(12, 108), n.weights(12), transB=1), n.weights(12, 5))
    return n.Softmax(y)


@pytest.mark.parametrize(("form", "activations", "weights", "per_channel"), FORMS)
def test_a_quantised_cnn_leaves_the_host_only_its_edges(
    tmp_path, g2, form, activations, weights, per_channel
):
    n = Net()
    path = n.quantized(
        tmp_path, cnn(n), form=form, activations=activations, weights=weights, per_channel=per_channel
    )
    assert host_layers(check(path, g2)) == ["QuantizeLinear", "DequantizeLinear"]


def test_a_float_machine_takes_the_edges_too(tmp_path, g1, g2f):
    n = Net()
    path = n.quantized(tmp_path, cnn(n))
    assert host_layers(check(path, g2f)) == []
    small, large = (tilewright.run(path, machine).outputs for machine in (g1, g2f))
    np.testing.assert_array_equal(*small.values(), *large.values())


def weights(n, *shape, axis=0, zeros=None):
    data = n.random.integers(0, 256, shape).astype(i8 if zeros is None else u8)
    scales = n.random.uniform(0.5, 1.5, shape[axis]).astype(f32) / 400
    return n.DequantizeLinear(
        data, scales, np.zeros(shape[axis], i8) if zeros is None else u8(zeros), axis=axis
    )


def other(n, *shape):
    return n.stored(n.input(*shape), 0.011, u8(140))


def ints(*values):
    return np.array(values, np.int64)


IMAGE = (1, 4, 7, 6)
POOL = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 0, 0], "ceil_mode": 1}
GROUPS = {
    "requantise": lambda n, x: x,
    "clip": lambda n, x: n.Relu(n.Clip(x, f32(-0.5), f32(0.4))),
    "sub": lambda n, x: n.Sub(x, other(n, 4, 1, 6)),
    "add a constant": lambda n, x: n.Add(
        n.DequantizeLinear(i8([[3], [-90], [7], [0], [1], [127], [5]]), f32(0.002)), x
    ),
    "spelt-out gelu": lambda n, x: n.Mul(n.Mul(x, f32(0.5)), n.Add(n.Erf(n.Div(x, f32(2**0.5))), f32(1))),
    "hard swish": lambda n, x: n.HardSwish(x),
    "batch norm": lambda n, x: n.Relu(
        n.BatchNormalization(x, n.weights(4), n.weights(4), n.weights(4), f32([1, 0.1, 2, 0.5]))
    ),
    "prelu": lambda n, x: n.PRelu(x, n.weights(4, 1, 1)),
    "mean": lambda n, x: n.ReduceMean(x, axes=[1, 3], keepdims=0),
    "sum": lambda n, x: n.ReduceSum(x, ints(2)),
    "global max": lambda n, x: n.GlobalMaxPool(x),
    "average": lambda n, x: n.AveragePool(x, **POOL),
    "average with padding": lambda n, x: n.AveragePool(x, **POOL, count_include_pad=1),
    "softmax of channels": lambda n, x: n.Softmax(x, axis=1),
    "concat": lambda n, x: n.Concat(x, other(n, 1, 4, 2, 6), axis=-2),
    "pad": lambda n, x: n.Pad(x, ints(0, 0, 1, 2, 0, 1, 0, 1)),
    "moves": lambda n, x: n.Flatten(n.Transpose(n.Split(x, axis=1, outputs=2)[1], perm=[0, 3, 1, 2])),
    "nearest": lambda n, x: n.Resize(x, "", f32([1, 1, 2, 2])),
    "linear": lambda n, x: n.Resize(x, "", f32([1, 1, 1.7, 0.6]), mode="linear"),
    "aligned": lambda n, x: n.Resize(
        x, "", "", ints(1, 4, 9, 13), mode="linear", coordinate_transformation_mode="align_corners"
    ),
    "dilated": lambda n, x: n.Conv(x, weights(n, 6, 2, 2, 3), group=2, dilations=[2, 1], auto_pad="VALID"),
    "one axis": lambda n, x: n.Conv(
        n.Reshape(x, ints(2, 4, 21)), weights(n, 3, 4, 4), strides=[2], auto_pad="SAME_LOWER"
    ),
    "zero points apart": lambda n, x: n.Conv(
        x, weights(n, 3, 4, 3, 3, zeros=[0, 255, 99]), n.weights(3), pads=[1] * 4
    ),
    "pooled before it is quantised": lambda n, x: n.MaxPool(
        n.Relu(n.Conv(x, weights(n, 5, 4, 1, 1))), kernel_shape=[2, 2]
    ),
    "transposed": lambda n, x: n.ConvTranspose(
        x, weights(n, 4, 3, 3, 3, axis=1), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]
    ),
    "gemm": lambda n, x: n.Gemm(
        n.Flatten(x, axis=2), weights(n, 4, 5, axis=1), n.weights(1, 5), transA=1, alpha=-0.5, beta=2.0
    ),
    "turned weights": lambda n, x: n.MatMul(x, n.Transpose(weights(n, 5, 6))),
    "two activations": lambda n, x: n.MatMul(x, other(n, 3, 1, 6, 2)),
    "vector": lambda n, x: n.MatMul(x, other(n, 6)),
}


@pytest.mark.parametrize("name", GROUPS)
def test_a_group_runs_in_integers(tmp_path, g2, name):
    n = Net()
    y = n.stored(GROUPS[name](n, n.stored(n.input(*IMAGE), 0.008, i8(-3))), 0.013, u8(120))
    layers = host_layers(check(n.save(tmp_path / "m.onnx", y), g2))
    assert layers == ["QuantizeLinear"] * len(n.inputs) + ["DequantizeLinear"]


@pytest.mark.parametrize(("length", "step"), [(1, 1 / 256), (5000, 1e-5)])
def test_softmax_keeps_its_precision(tmp_path, g2, length, step):
    n = Net()
    check(
        n.save(tmp_path / "m.onnx", n.stored(n.Softmax(n.stored(n.input(1, length), 0.01)), step, u8(0))), g2
    )


def test_a_bias_that_fills_32_bits_does_not_wrap(tmp_path, g2):
    n = Net()
    scales = f32([1e-3, 1e-7, 1e-7])
    w = n.DequantizeLinear(np.full((3, 4, 3, 3), 127, i8), scales, axis=0)
    bias = n.DequantizeLinear(np.int32([5, 2**31 - 9, 9 - 2**31]), scales * f32(0.01), axis=0)
    check(n.save(tmp_path / "m.onnx", n.stored(n.Conv(n.stored(n.input(*IMAGE), 0.01), w, bias), 0.03)), g2)


@pytest.mark.parametrize("machine", ["g2", "g2f"])
def test_ties_round_to_even(tmp_path, request, machine):
    n = Net()
    path = n.save(tmp_path / "m.onnx", n.stored(n.input(8), 0.5, i8(1)))
    x = f32([0.25, 0.75, 1.25, -0.25, -0.75, 1e30, -np.inf, 0.3])
    (y,) = tilewright.run(path, request.getfixturevalue(machine), inputs=x).outputs.values()
    assert y.tolist() == [0, 1, 1, 0, -1, 63, -64.5, 0.5]


@pytest.mark.parametrize(("machine", "on_host"), [("g2", ["InstanceNormalization", "QGemm"]), ("g2f", [])])
def test_float_islands_run_where_they_can(tmp_path, request, machine, on_host):
    n = Net()
    x = n.InstanceNormalization(n.stored(n.input(*IMAGE), 0.01), n.weights(4), n.weights(4))
    y = n.Gemm(n.Flatten(n.stored(x, 0.02)), weights(n, 5, 168), n.weights(5), transB=1)
    check(n.save(tmp_path / "m.onnx", y), request.getfixturevalue(machine), on_host=on_host)


@pytest.mark.parametrize("machine", ["g2", "g2f"])
def test_activations_with_a_scale_for_each_channel(tmp_path, request, machine):
    n = Net()
    encoding = f32([0.01, 0.02, 0.03, 0.04]), u8([100, 120, 130, 140])
    y = n.DequantizeLinear(n.QuantizeLinear(n.input(*IMAGE), *encoding), *encoding)
    check(n.save(tmp_path / "m.onnx", y), request.getfixturevalue(machine))


def test_integer_products_are_exact(tmp_path, g1):
    n = Net()
    x, w, m = (n.random.integers(0, 256, shape).astype(u8) for shape in (IMAGE, (3, 4, 2, 2), (6, 3)))
    given, zeros = n.input(*IMAGE, dtype=u8), u8([0, 255, 7])
    path = n.save(
        tmp_path / "m.onnx", n.ConvInteger(given, w, u8(9), u8(200)), n.MatMulInteger(given, m, u8(9), zeros)
    )
    report, centred = tilewright.run(path, g1, inputs=x, allow_host=False), x.astype(int) - 9
    windows = np.lib.stride_tricks.sliding_window_view(centred, (2, 2), (2, 3))
    convolved, multiplied = report.outputs.values()
    np.testing.assert_array_equal(convolved, np.einsum("nchwij,ocij->nohw", windows, w.astype(int) - 200))
    np.testing.assert_array_equal(multiplied, centred @ (m.astype(int) - zeros))


def test_signed_operators_with_channels_last(tmp_path, g2):
    n = Net()
    x, first, second = n.input(1, 6, 6, 4, dtype=i8), (f32(0.1), i8(3)), (f32(0.07), i8(-9))
    y = n.QLinearAveragePool(x, *first, *second, kernel_shape=[2, 3], channels_last=1, **MS)
    y = n.QLinearAdd(
        y,
        *second,
        n.QLinearGlobalAveragePool(x, *first, *second, channels_last=1, **MS),
        *second,
        *first,
        **MS,
    )
    y = n.QLinearConv(
        y, *first, n.random.integers(-60, 60, (2, 5, 1, 1)).astype(i8), f32([0.01, 0.02]), i8([0, 0]), *second
    )
    assert host_layers(check(n.save(tmp_path / "m.onnx", y), g2)) == []


def test_scales_that_come_at_run_time_go_to_the_host(tmp_path, g2):
    n = Net()
    y = n.QLinearMatMul(
        n.input(2, 3, dtype=u8), n.input(1), u8(1), np.ones((3, 2), u8), f32(1), u8(0), f32(1), u8(0)
    )
    report = tilewright.run(n.save(tmp_path / "m.onnx", y), g2, inputs=[np.full((2, 3), 5, u8), f32([2])])
    assert len(report.host_ops) == 1
    assert report.outputs[y].tolist() == [[24, 24], [24, 24]]


@pytest.mark.parametrize(("scale", "message"), [(0, "not 0"), (np.nan, "finite"), ([1, 2, 3], "3 scale")])
def test_a_bad_scale_names_its_layer(tmp_path, g2, scale, message):
    n = Net()
    path = n.save(tmp_path / "m.onnx", n.QuantizeLinear(n.input(*IMAGE), f32(scale)))
    with pytest.raises(tilewright.InputError, match=f"QuantizeLinear0.*{message}"):
        tilewright.compile(path, g2)
