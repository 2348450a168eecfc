"""Products, convolutions, pools and norms against ONNX Runtime, in forms that the node tests lack."""

import numpy as np
import pytest

import tilewright
from tests.support.network_checks import assert_agrees
from tests.support.network_models import Net
from tilewright.isa.errors import InputError


@pytest.fixture
def check(tmp_path, tiny):
    return lambda net, *outputs: assert_agrees(net, net.save(tmp_path, *outputs), tiny)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    "a, b",
    [((5,), (5,)), ((2, 3, 5), (5,)), ((5,), (2, 5, 3)), ((2, 1, 3, 5), (3, 5, 4)), ((2, 3, 5), (5, 4))],
)
def test_matmul_broadcasts(check, a, b, dtype):
    net = Net()
    check(net, net.MatMul(*(net.feed(net.random(*shape, scale=30).astype(dtype)) for shape in (a, b))))


@pytest.mark.parametrize("addend", [(), (4,), (3, 1), (3, 4)])
@pytest.mark.parametrize("given", [{}, {"alpha": 0.5, "beta": 2.0, "transA": 1, "transB": 1}])
def test_gemm(check, addend, given):
    net = Net()
    a, b = ((5, 3), (4, 5)) if given else ((3, 5), (5, 4))
    check(net, net.Gemm(net.input(*a), net.random(*b), net.random(*addend), **given))


@pytest.mark.parametrize(
    "x, w, given",
    [
        ((2, 4, 9), (6, 2, 3), {"group": 2, "dilations": [2], "pads": [3, 1]}),
        ((1, 3, 7, 8), (5, 3, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        ((1, 3, 7, 8), (5, 3, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ((1, 6, 6, 6), (12, 1, 3, 3), {"group": 6, "pads": [1, 0, 2, 1]}),
        ((1, 2, 4, 4), (3, 2, 1, 1), {"pads": [2, 1, 0, 3]}),
    ],
)
def test_conv(check, x, w, given):
    net = Net()
    check(net, net.Conv(net.input(*x), net.random(*w), net.random(w[0]), **given))


@pytest.mark.parametrize(
    "x, w, given",
    [
        ((2, 4, 5), (4, 3, 3), {"group": 2, "strides": [2], "pads": [1, 0], "output_padding": [1]}),
        ((1, 3, 4, 3), (3, 2, 3, 2), {"strides": [2, 3], "dilations": [2, 2], "pads": [1, 0, 2, 1]}),
        ((1, 2, 3, 3), (2, 2, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 3, 3), (2, 2, 3, 3), {"strides": [2, 2], "output_shape": [6, 4]}),
        ((1, 2, 3, 2), (2, 2, 1, 2), {"strides": [3, 4]}),
    ],
)
def test_conv_transpose(check, x, w, given):
    net = Net()
    bias = net.random(w[1] * given.get("group", 1))
    check(net, net.ConvTranspose(net.input(*x), net.random(*w), bias, **given))


@pytest.mark.parametrize(
    "op, extra", [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
@pytest.mark.parametrize(
    "shape, given",
    [
        ((1, 3, 8, 7), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 0], "ceil_mode": 1}),
        ((2, 3, 9), {"kernel_shape": [3], "dilations": [2], "pads": [2, 1]}),
        ((1, 2, 4, 5, 4), {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2], "auto_pad": "SAME_LOWER"}),
        ((1, 2, 14, 13), {"kernel_shape": [12, 13]}),
    ],
)
def test_pool(check, op, extra, shape, given):
    net = Net(22)
    check(net, getattr(net, op)(net.input(*shape), **given, **extra))


def test_norms_and_global_pools_of_a_channels_last_image(check):
    net = Net(23)
    x = net.Conv(net.input(2, 3, 4, 5), net.random(6, 3, 1, 1))
    gain, bias = net.random(6), net.random(6)
    check(
        net,
        net.BatchNormalization(x, gain, bias, net.random(6), np.abs(net.random(6))),
        net.InstanceNormalization(x, gain, bias),
        net.GroupNormalization(x, gain, bias, num_groups=2),
        net.LayerNormalization(x, net.random(4, 5), net.random(5), axis=2),
        net.RMSNormalization(x, net.random(5)),
        net.GlobalAveragePool(x),
        net.GlobalMaxPool(x),
        net.LpPool(x, kernel_shape=[2, 2]),
    )


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_has_the_meaning_of_its_opset(check, opset):
    net = Net(opset)
    x = net.input(2, 3, 4)
    check(net, net.Softmax(x), net.Softmax(x, axis=1), net.LogSoftmax(x, axis=0))


@pytest.mark.parametrize(
    "build, problem",
    [
        (lambda net, x: net.Conv(x, net.random(4, 2, 1, 1)), "do not fit 3 channels"),
        (lambda net, x: net.Conv(x, net.random(4, 3, 1, 1), net.random(5)), "bias"),
        (lambda net, x: net.Relu(net.Conv(x, net.random(4, 3, 1, 1, scale=1e6))), "bf16"),
        (lambda net, x: net.MaxPool(x, kernel_shape=[1, 1], pads=[1, 1, 1, 1]), "wholly in the padding"),
        (
            lambda net, x: net.MaxPool(
                x, kernel_shape=[2, 2], dilations=[2, 2], auto_pad="VALID", ceil_mode=1
            ),
            "disagree",
        ),
    ],
)
def test_a_bad_layer_is_named(tmp_path, tiny, build, problem):
    net = Net()
    with pytest.raises(InputError, match=f"layer 'n0'.*{problem}"):
        tilewright.compile(net.save(tmp_path, build(net, net.input(1, 3, 4, 4))), tiny)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_global_lp_pool(check, p):
    net = Net()
    check(net, net.GlobalLpPool(net.input(2, 3, 4, 5), p=p))
