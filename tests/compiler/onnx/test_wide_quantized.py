"""16-bit QDQ, and the rarer convolutions, in integers and within a step of ONNX Runtime."""

import numpy as np
import pytest

from tests.support.calls import assert_calls_agree
from tests.support.onnx_text import normal, save

EDGES = ("QuantizeLinear", "DequantizeLinear")


def between(folder, body, shape, zero, ranges=(1, 1), weights=(1,), weight_type=np.int8, axis=0, **constants):
    """`body` makes `r` of `x`, and may read `v`, a second input, and the weights `w`."""
    sizes, steps = ",".join(map(str, shape)), np.iinfo(zero.dtype).max - np.iinfo(zero.dtype).min
    text = f"""(float[{sizes}] a, float[{sizes}] b) => (y) {{
        qa = QuantizeLinear(a, sx, z) x = DequantizeLinear(qa, sx, z)
        qb = QuantizeLinear(b, sv, z) v = DequantizeLinear(qb, sv, z)
        w = DequantizeLinear<axis={axis}>(qw, sw) {body}
        q = QuantizeLinear(r, sy, z) y = DequantizeLinear(q, sy, z) }}"""
    most, rng = np.iinfo(weight_type).max, np.random.default_rng(0)
    return save(
        folder,
        text,
        z=zero,
        sx=np.float32(2 * ranges[0] / steps),
        sv=np.float32(2.7 / steps),
        sy=np.float32(2 * ranges[1] / steps),
        qw=rng.integers(-most, most, weights, weight_type),
        sw=rng.uniform(0.1 / most, 0.2 / most, weights[axis]).astype("f4"),
        **constants,
    )


@pytest.mark.parametrize("zero", [np.uint16(31000), np.int16(-900)])
@pytest.mark.parametrize(
    "body",
    [
        "r = Add(x, v)",
        "r = Sub(x, v)",
        "r = Mul(x, v)",
        "r = Relu(x)",
        "r = Concat<axis=1>(x, v)",
        "r = Softmax(x)",
        "r = GlobalAveragePool(x)",
        "r = AveragePool<kernel_shape=[2, 3], pads=[1, 1, 0, 1]>(x)",
        "r = MaxPool<kernel_shape=[2, 2]>(x)",
        "r = Transpose(x)",
        "r = PRelu(x, slope)",
    ],
)
def test_on_the_vector_unit(tmp_path, g2, body, zero):
    assert_calls_agree(between(tmp_path, body, (2, 3, 4, 5), zero, slope=normal(3, 1, 1)), g2, host=EDGES)


@pytest.mark.parametrize("zero", [np.uint16(31000), np.int16(-900)])
@pytest.mark.parametrize(
    "op, reach", [("Sigmoid", 1), ("Tanh", 1), ("LeakyRelu", 8), ("HardSwish", 8), ("Gelu", 8)]
)
def test_a_function_of_every_value(tmp_path, g2, op, reach, zero):
    path, x = (
        between(tmp_path, f"r = {op}(x)", (70_000,), zero, (8, reach)),
        np.linspace(-8.5, 8.5, 70_000, dtype="f4"),
    )
    assert_calls_agree(path, g2, 1, [x[None]] * 2, host=EDGES)


@pytest.mark.parametrize(
    "zero, weight_type", [(np.uint16(31000), np.int8), (np.int16(5), np.int16), (np.int8(-7), np.int8)]
)
@pytest.mark.parametrize(
    "body, shape, weights, axis",
    [
        ("r = Conv<pads=[1, 0, 1, 2], strides=[2, 1]>(x, w, bias)", (1, 3, 6, 5), (4, 3, 3, 3), 0),
        ("r = Conv<group=4, pads=[1, 1, 1, 1]>(x, w, bias)", (1, 4, 6, 5), (4, 1, 3, 3), 0),
        ("r = MatMul(x, w)", (3, 900), (900, 5), 1),
        (
            "r = Conv<pads=[1, 0, 1, 1, 1, 0], strides=[2, 1, 1], group=2>(x, w, bias)",
            (2, 4, 5, 4, 3),
            (4, 2, 3, 2, 2),
            0,
        ),
        ("r = ConvTranspose<group=2, strides=[2, 2]>(x, w, bias)", (1, 6, 3, 4), (6, 2, 3, 3), 1),
        ("r = ConvTranspose<group=4, strides=[2, 3]>(x, w, bias)", (1, 4, 3, 4), (4, 1, 2, 2), 0),
        (
            "r = ConvTranspose<dilations=[2, 3], strides=[2, 2], pads=[1, 0, 0, 2]>(x, w, bias)",
            (1, 3, 3, 4),
            (3, 4, 3, 2),
            1,
        ),
    ],
)
def test_a_product(tmp_path, g2, body, shape, weights, axis, zero, weight_type):
    path = between(tmp_path, body, shape, zero, (1, 3), weights, weight_type, axis, bias=normal(4))
    assert_calls_agree(path, g2, host=EDGES)


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<pads=[1, 0, 1, 1, 1, 0], dilations=[2, 1, 1]>(x, w)",
        "t = Mul(x, many) y = Sin(t)",
        "t = Mul(x, many) y = Cos(t)",
        "y, places = TopK<axis=2, largest=0>(x, two)",
    ],
)
def test_in_floats(tmp_path, g2f, body):
    path = save(
        tmp_path, f"(float[1,3,5,4,6] x) => (y) {{ {body} }}", w=normal(4, 3, 2, 3, 3), many=40.0, two=[2]
    )
    assert_calls_agree(path, g2f)
