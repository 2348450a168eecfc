"""Norms, masked softmax and dynamic quantisation in integers, each within a step of ONNX Runtime."""

import numpy as np
import pytest

import tilewright
from tests.support.calls import assert_calls_agree
from tests.support.onnx_text import normal, save

NAMES = {"i1": "int8", "u1": "uint8", "i2": "int16", "u2": "uint16"}


def between(folder, body, x, scale, out, out_scale, opset=21, **constants):
    text = f"""({NAMES[x.dtype.str[1:]]}[{",".join(map(str, x.shape))}] q) => (y) {{
        x = DequantizeLinear(q, sx, zx) {body} y = QuantizeLinear(r, sy, zy) }}"""
    zero = x.dtype.type(np.iinfo(x.dtype).max // 3)
    return save(
        folder, text, opset, sx=np.float32(scale), zx=zero, sy=np.float32(out_scale), zy=out, **constants
    )


def hard_rows(dtype, length):
    """Wide and narrow ones, about the zero point and far from it, with an outlier, and constant."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    spreads = [0, 0.6, 3, 40, *((high - low) / part for part in (60, 6, 0.1))]
    rows = [
        centre + spread * normal(length, seed=at)
        for at, spread in enumerate(spreads)
        for centre in (high // 3, low + 9)
    ]
    return np.rint([*rows, [high] + [low] * (length - 1)]).clip(low, high).astype(dtype)


@pytest.mark.parametrize("op", ["LayerNormalization(x, g, b)", "RMSNormalization(x, g)"])
@pytest.mark.parametrize(
    "dtype, length, out, out_scale",
    [
        ("i2", 384, np.int8(3), 0.05),
        ("i2", 2, np.uint8(128), 0.05),
        ("u2", 1000, np.int8(0), 0.004),
        ("i1", 33, np.int8(-9), 0.03),
        ("u1", 64, np.int16(0), 0.001),
        ("i2", 100, np.uint16(30000), 0.001),
    ],
)
def test_a_norm_is_within_a_step_of_the_real_one(tmp_path, g4, op, dtype, length, out, out_scale):
    """The oracle is NumPy's double precision, as floats lose a narrow row that is far from zero."""
    x, gain, bias, scale = hard_rows(dtype, length), normal(length), normal(length, seed=1), np.float32(2**-8)
    path = between(tmp_path, f"r = {op}", x, scale, out, out_scale, 23, g=gain, b=bias)
    real = (x.astype(float) - np.iinfo(dtype).max // 3) * scale
    if op[0] == "L":
        real -= real.mean(axis=1, keepdims=True)
    real = real / np.sqrt((real**2).mean(axis=1, keepdims=True) + 1e-5) * gain + bias * (op[0] == "L")
    wanted = np.clip(real / out_scale + out, np.iinfo(out.dtype).min, np.iinfo(out.dtype).max)
    assert np.abs(tilewright.run(path, g4, inputs=x, allow_host=False).outputs["y"] - wanted).max() < 1


def test_a_norm_over_two_axes_runs_in_blocks(tmp_path, g1):
    x = np.int16(normal(50, 4, 40) * 3000)
    body = "r = LayerNormalization<axis=1>(x, g)"
    assert_calls_agree(
        between(tmp_path, body, x, 0.001, np.int8(0), 0.04, g=normal(4, 40)), g1, inputs=x[None]
    )


@pytest.mark.parametrize(
    "dtype, shape, mask, out, out_scale",
    [
        ("i1", (6, 40, 64), (64,), np.int8(-128), 1 / 256),
        ("u1", (2, 3, 700), (2, 1, 700), np.uint8(0), 1 / 2000),
        ("i1", (2, 9, 9), (9, 9), np.uint16(0), 1 / 65535),
        ("i2", (3, 50), (1, 50), np.int8(-128), 1 / 256),
    ],
)
def test_a_softmax_leaves_out_what_is_masked(tmp_path, g4, dtype, shape, mask, out, out_scale):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    x, body = (
        rng.integers(limits.min, limits.max, shape, dtype),
        "m = DequantizeLinear(levels, step) s = Add(m, x) r = Softmax(s)",
    )
    levels = rng.choice(np.int8([0, 0, -1, -128]), mask)
    path = between(tmp_path, body, x, 6 / (limits.max - limits.min), out, out_scale, levels=levels, step=64.0)
    assert_calls_agree(path, g4, inputs=x[None])


@pytest.mark.parametrize("size", [1, 0, -1])
@pytest.mark.parametrize(
    "product, shape, weights, channels",
    [
        ("MatMulInteger(q, w, z, wz)", (2, 5, 40), (40, 24), (24,)),
        ("ConvInteger<pads=[1,1,1,1]>(q, w, z, wz)", (1, 3, 5, 5), (4, 3, 3, 3), (4, 1, 1)),
    ],
)
def test_dynamic_quantisation_needs_no_host(tmp_path, g4f, product, shape, weights, channels, size):
    """The sums are beyond fp16, and the product of the scales is below it."""
    text = f"""(float[{",".join(map(str, shape))}] x) => (y) {{ q, s, z = DynamicQuantizeLinear(x)
        sums = {product}
        wide = Cast<to=1>(sums) both = Mul(s, ws) scaled = Mul(wide, both) y = Add(b, scaled) }}"""
    w = np.random.default_rng(0).integers(0, 256, weights, np.uint8)
    path = save(tmp_path, text, w=w, wz=np.uint8(9), ws=normal(*channels) * 1e-6, b=normal(*channels) * 1e-3)
    x = normal(*shape) if size > 0 else size * np.abs(normal(*shape))
    assert "ScaleSums" in [layer.op for layer in assert_calls_agree(path, g4f, inputs=x[None]).layers]
