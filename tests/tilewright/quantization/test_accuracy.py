"""What `quantize` does to keep a model's accuracy, and what it says when it cannot."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import tilewright
from tests.support.calls import assert_calls_agree
from tests.support.onnx_text import expected, normal, save
from tilewright.cli.entry import main

EDGES = ("QuantizeLinear", "DequantizeLinear")
DENSE = "(float[8,16] x) => (float[8,4] y) { a = MatMul(x, w) b = Add(a, c) h = Relu(b) y = MatMul(h, v) }"


def worst_error(path, result, machine, inputs):
    """The relative RMS error of the worst index along axis 1, on the golden model."""
    (exact,), (got,) = expected(path, inputs), tilewright.run(result, machine, inputs=inputs).outputs.values()
    axes = tuple(axis for axis in range(exact.ndim) if axis != 1)
    return np.sqrt(((got - exact) ** 2).sum(axes) / (exact**2).sum(axes)).max()


def dense(folder):
    return save(folder, DENSE, w=normal(16, 64), c=normal(64), v=normal(64, 4))


def test_boxes_and_scores_keep_scales_of_their_own(tmp_path, g2):
    text = """(float[1,8,64] x) => (y) { a = Conv(x, w) boxes = Mul(a, far)
        b = Conv(x, v) scores = Sigmoid(b) y = Concat<axis=1>(boxes, scores) }"""
    path = save(tmp_path, text, w=normal(4, 8, 1), v=normal(3, 8, 1, seed=1) / 3, far=100.0)
    report = tilewright.quantize(path, normal(16, 8, 64), tmp_path / "q.onnx")
    assert not report.lost
    assert worst_error(path, report.output, g2, [normal(1, 8, 64, seed=2)]) < 0.05


@pytest.mark.parametrize("opset, lowest", [(11, -3.4e38), (17, -1e4)])
def test_a_mask_sets_no_range_and_its_softmax_is_in_integers(tmp_path, g4, opset, lowest):
    text = """(float[1,12,16] x, float[1,1,12] mask) => (y) { k = Transpose<perm=[0,2,1]>(x) q = MatMul(x, w)
        raw = MatMul(q, k) off = Sub(one, mask) bias = Mul(off, lowest) scores = Add(raw, bias)
        p = Softmax<axis=2>(scores) y = MatMul(p, x) }"""
    path = save(tmp_path, text, opset, w=normal(16, 16) / 16, one=1.0, lowest=lowest)
    # No sample masks anything.
    samples = {"x": normal(32, 12, 16), "mask": np.ones((32, 1, 12), np.float32)}
    report = tilewright.quantize(path, samples, tmp_path / "q.onnx")
    inputs = [normal(1, 12, 16, seed=1), np.float32([[np.arange(12) < 7]])]
    assert worst_error(path, report.output, g4, inputs) < 0.06
    assert_calls_agree(report.output, g4, inputs=[x[None] for x in inputs], host=(*EDGES, "Sub", "Mul"))


def test_the_padding_of_a_sequence_is_not_judged(tmp_path):
    text = """(float[1,4,40] x, float[1,1,4] bias) => (y) { k = Transpose<perm=[0,2,1]>(x) raw = MatMul(x, k)
        scores = Add(raw, bias) p = Softmax(scores) mixed = MatMul(p, x) y = Mul(mixed, x) }"""
    # The last token is too small for any step.
    x = normal(4, 4, 40) / 4 * np.float32([1, 1, 1, 1e-4])[:, None]
    for padding, lost in ((3, []), (0, [(3,)])):
        samples = {"x": x, "bias": np.float32([[np.arange(4) == padding]] * 4) * -1e9}
        report = tilewright.quantize(save(tmp_path, text), samples, tmp_path / "q.onnx")
        assert [loss.channels for loss in report.lost] == lost


def test_an_activation_stays_whole_and_a_bias_joins_its_product(tmp_path, g2):
    text = """(float[1,8,16] x) => (y) { a = MatMul(x, w) b = Add(a, c)
        t = Add(b, three) u = Clip(t, zero, six) m = Mul(b, u) y = Div(m, six) }"""
    path = save(tmp_path, text, w=normal(16, 32), c=normal(32), three=3.0, zero=0.0, six=6.0)
    program = assert_calls_agree(
        tilewright.quantize(path, normal(4, 8, 16), tmp_path / "q.onnx").output, g2, host=EDGES
    )
    assert [layer.op for layer in program.layers][1:-1] == ["QMatMul", "QTable"]


@pytest.fixture
def fragile(tmp_path):
    """One channel of the layer `wild` is a thousand times the others, which alone make the result."""
    text = "(float[64,8] x) => (y) { a = MatMul(x, w) wild = MatMul(a, v) y = MatMul(wild, u) }"
    sizes = np.float32([1000, *[1] * 7])
    np.save(tmp_path / "data.npy", normal(4, 64, 8))
    return save(
        tmp_path, text, w=normal(8, 8), v=normal(8, 8, seed=1) * sizes, u=normal(8, 4) * (sizes == 1)[:, None]
    )


def test_a_lost_output_is_named_with_its_cause(fragile, capsys, caplog):
    command = [
        "quantize",
        str(fragile),
        "--calibration",
        f"{fragile.parent}/data.npy",
        "-o",
        f"{fragile.parent}/q.onnx",
    ]
    assert main([*command, "--json"]) == 0
    out, err = capsys.readouterr()
    (loss,) = json.loads(out)["lost"]
    assert (loss["output"], loss["layer"], loss["channels"]) == ("y", "wild", [0, 1, 2, 3])
    assert "the most harm comes from layer 'wild'" in err + caplog.text
    assert main([*command, "--strict"]) == 1


@pytest.mark.parametrize(
    "options", [{"max_error": 0.1}, {"activations": "int16"}, {"exclude": ["wil?", "y"]}]
)
def test_each_remedy_saves_it(fragile, g2, options):
    report = tilewright.quantize(
        fragile, fragile.with_name("data.npy"), fragile.with_name("q.onnx"), **options
    )
    assert not report.lost
    assert worst_error(fragile, report.output, g2, [normal(4, 64, 8)[0]]) < 0.12
    assert "max_error" not in options or report.wide == ("wild",)


@pytest.mark.parametrize("method", ["percentile", "entropy"])
def test_a_method_leaves_an_outlier_out_of_a_range(tmp_path, method):
    samples, path = (
        normal(9, 999, 16),
        save(tmp_path, "(float[999,16] x) => (y) { y = MatMul(x, w) }", w=normal(16, 8)),
    )
    samples[0, 0, 0] = 100
    plain, trimmed = (
        tilewright.quantize(path, samples, tmp_path / "q.onnx", method=m) for m in ("minmax", method)
    )
    assert trimmed.layers[0].scale < plain.layers[0].scale / 2


def test_integer_edges_need_no_host_and_take_floats_by_their_own_scale(tmp_path, g2):
    path, x = dense(tmp_path), normal(8, 16, seed=1)
    plain = tilewright.quantize(path, normal(8, 8, 16), tmp_path / "plain.onnx")
    edged = tilewright.quantize(path, normal(8, 8, 16), tmp_path / "edged.onnx", integer_io=True)
    main(["compile", str(edged.output), "--no-host", "--embed-pto", "-o", str(tmp_path / "m.twx")])
    last, wanted = plain.layers[-1], tilewright.run(plain.output, g2, inputs=x).outputs["y"]
    for machine in (g2, tilewright.load_machine("g1")):
        got = tilewright.run(tmp_path / "m.twx", machine, inputs=x).outputs["y"]
        assert got.dtype == np.int8
        np.testing.assert_array_equal(
            (got.astype(np.float32) - last.zero_point) * np.float32(last.scale), wanted
        )
    with pytest.raises(tilewright.InputError, match="cannot take a NaN"):
        tilewright.run(edged.output, g2, inputs=x * np.nan)


@pytest.mark.parametrize(
    "kind, block, least, most",
    [("int8", None, 0, 0.02), ("int4", None, 0.02, 0.25), ("int4", 0, 0.02, 0.3), ("int8", 10**11, 0, 0.02)],
)
def test_weights_alone_need_no_samples(tmp_path, g2f, kind, block, least, most):
    path = dense(tmp_path)
    report = tilewright.quantize(path, None, tmp_path / "q.onnx", weight_only=kind, block_size=block)
    stored = [t for t in onnx.load(report.output).graph.initializer if t.name.endswith("quantized")]
    assert [t.data_type for t in stored] == [getattr(onnx.TensorProto, kind.upper())] * 2
    assert least < worst_error(path, report.output, g2f, [normal(8, 16)]) < most


def test_a_folder_of_images_calibrates_as_their_arrays_do(tmp_path):
    path = save(tmp_path, "(float[N,3,6,6] x) => (y) { y = Conv(x, w) }", w=normal(4, 3, 3, 3))
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), np.uint8)
    for at, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{at}.PNG")
    arrays, steps = (
        np.float32((pixels / 255 - 0.5) / 0.25).transpose(0, 3, 1, 2),
        tilewright.Preprocessing([0.5], [0.25]),
    )
    first = tilewright.quantize(path, tmp_path, tmp_path / "a.onnx", preprocessing=steps)
    assert first.layers == tilewright.quantize(path, arrays, tmp_path / "b.onnx").layers
