"""Where ONNX's own inference, evaluator or converter differs from ONNX Runtime, the latter holds."""

import random

import numpy as np
import onnx
import pytest

import tilewright
from tests.support.onnx_text import assert_agrees, expected, normal, save

IMAGE = "(float[1, 2, {}, {}] x) => (float[?, ?, ?, ?] y) {{ y = {} }}"


@pytest.mark.parametrize("seed", range(40))
def test_resize_by_scales_near_a_whole_size(tmp_path, g2f, seed):
    pick = random.Random(seed)
    sizes = pick.randint(4, 12), pick.randint(4, 12)
    exact = np.float32([pick.choice([pick.randint(2, 20) / size, 0.7, 1.05]) for size in sizes])
    scales = np.float32([1, 1, *np.nextafter(exact, exact + pick.choice([-1, 0, 1]))])
    mode = pick.choice(["nearest", "nearest", "linear", "cubic"])
    places = pick.choice(["half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"])
    rounding = pick.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    more = f'nearest_mode = "{rounding}"' if mode == "nearest" else f"antialias = {seed % 2}"
    call = f'Resize <mode = "{mode}", coordinate_transformation_mode = "{places}", {more}> (x, , s)'
    path = save(tmp_path, IMAGE.format(*sizes, call), s=scales)
    assert_agrees(path, g2f, [normal(1, 2, *sizes)], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "opset, call",
    [
        (7, 'Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 2.5]> (x)'),
        (9, "Upsample(x, up)"),
        (10, "Resize(x, mixed)"),
        (9, "Clip <min = -0.5> (x)"),
        (9, "Slice <starts = [1], ends = [4], axes = [3]> (x)"),
        (8, "Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5> (x)"),
        (7, "Softmax(x)"),
    ],
)
def test_old_opsets_keep_their_meaning_on_the_accelerator(tmp_path, g2f, opset, call):
    path = save(tmp_path, IMAGE.format(5, 6, call), opset, up=[1, 1, 1.5, 2], mixed=[1, 1, 0.6, 1.1])
    assert_agrees(path, g2f, [normal(1, 2, 5, 6)], rtol=1e-3)


def test_quantize_keeps_an_old_resize(tmp_path, g2f):
    graph = "(float[1, 2, 5, 6] x) => (float[1, 2, 3, 9] y) { h = Conv(x, w) y = Resize(h, s) }"
    path, x = save(tmp_path, graph, 10, w=normal(2, 2, 1, 1), s=[1, 1, 0.6, 1.5]), normal(1, 2, 5, 6)
    tilewright.quantize(path, {"x": x}, tmp_path / "int8.onnx")
    (got,) = tilewright.run(tmp_path / "int8.onnx", g2f, inputs=[x]).outputs.values()
    np.testing.assert_allclose(got, expected(path, [x])[0], atol=0.02)


def test_a_grouped_transposed_convolution_keeps_its_bias_when_quantised(tmp_path, g2):
    call = "ConvTranspose <group = 2, strides = [2, 2]> (x, w, b)"
    path, x = (
        save(tmp_path, IMAGE.format(3, 3, call), w=normal(2, 1, 2, 2), b=[3.0, -2.0]),
        normal(1, 2, 3, 3),
    )
    tilewright.quantize(path, {"x": x}, tmp_path / "int8.onnx")
    (got,) = tilewright.run(tmp_path / "int8.onnx", g2, inputs=[x]).outputs.values()
    np.testing.assert_array_equal(got, expected(tmp_path / "int8.onnx", [x])[0])


@pytest.mark.parametrize(
    "outputs, inner, said",
    [
        ("float[2, 3] y", [2, 4], "'y' is declared as [2, 3], but comes to [2, 4]"),
        ("float[8] y", [2, 4], "'y' is declared as [8], but comes to [2, 4]"),
        ("float[2, 4] y", [1, 4], "'h' is declared as [1, 4], but comes to [2, 4]"),
        ("float[N, ?] y", [None, 4], None),
    ],
)
def test_a_contradicted_shape_gets_a_warning(tmp_path, g2f, caplog, outputs, inner, said):
    path = save(tmp_path, f"(float[2, 4] x) => ({outputs}) {{ h = Neg(x) y = Relu(h) }}")
    model = onnx.load(path)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("h", onnx.TensorProto.FLOAT, inner))
    onnx.save(model, path)
    tilewright.compile(path, g2f)
    assert caplog.messages == ([f"warning: {path}: {said}"] if said else [])


def test_an_unsorted_top_k_has_the_runtime_s_order(tmp_path, g2f):
    path = save(
        tmp_path, "(float[3,9] x) => (values, places) { values, places = TopK<sorted=0>(x, k) }", k=[4]
    )
    assert_agrees(path, g2f, [normal(3, 9)], host=["TopK"])
