"""`tilewright quantize`, and the ResNet example."""

import json

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import tilewright
from examples import resnet
from tests.support import onnx_text
from tests.support.quantized_models import Net, check, host_layers
from tilewright.cli.entry import main
from tilewright.compiler.frontends.onnx import evaluation


@pytest.fixture
def model(tmp_path):
    n = Net(opset=11)
    x = n.Conv(n.input(1, 3, 8, 8), n.weights(6, 3, 3, 3))
    x = n.Relu(n.BatchNormalization(x, n.weights(6), n.weights(6), n.weights(6), np.ones(6, np.float32)))
    y = n.Gemm(n.Flatten(n.GlobalAveragePool(x)), n.weights(4, 6), n.weights(4), transB=1)
    np.savez(tmp_path / "data.npz", x0=n.samples()["x0"][:, 0])
    return n.save(tmp_path / "float.onnx", y)


def command(model, *more):
    folder = model.parent
    return main(
        [
            "quantize",
            str(model),
            "--calibration",
            str(folder / "data.npz"),
            "-o",
            str(folder / "q.onnx"),
            *more,
        ]
    )


def infer(path, x):
    return onnx_text.expected(path, [x[None]])[0]


def test_a_loop_that_never_ends_is_an_error(model, monkeypatch, capsys):
    monkeypatch.setattr(evaluation, "_SECONDS_A_RUN", 0.2)
    text = """
        <ir_version: 9, opset_import: ["": 17]>
        endless (float[1, 3, 8, 8] x0) => (float[1, 3, 8, 8] y) <bool yes = {1}> {
            y = Loop ("", yes, x0) <body = turn (int64 i, bool go, float[1, 3, 8, 8] v)
                => (bool again, float[1, 3, 8, 8] w) { again = Identity (go) w = Neg (v) }>
        }
    """
    onnx.save(onnx.parser.parse_model(text), model)
    assert command(model) == 2
    assert "a Loop may never end" in capsys.readouterr().err
    assert not model.with_name("q.onnx").exists()


def test_the_model_is_per_channel_and_its_errors_are_true(model, g2, capsys):
    assert command(model, "--json") == 0
    report, path = json.loads(capsys.readouterr().out), model.with_name("q.onnx")
    assert [layer["op"] for layer in report["layers"]] == ["Conv", "GlobalAveragePool", "Flatten", "Gemm"]
    assert (report["samples"], report["float_ops"]) == (4, [])
    exact, got = (
        np.array([infer(p, x) for x in np.load(model.with_name("data.npz"))["x0"]]) for p in (model, path)
    )
    last = report["layers"][-1]
    assert last["max_error"] == pytest.approx(np.abs(got - exact).max(), rel=1e-3)
    assert last["sqnr_db"] == pytest.approx(
        10 * np.log10((exact**2).sum() / ((got - exact) ** 2).sum()), abs=0.01
    )
    assert last["sqnr_db"] > 30
    assert any(t.name.endswith("scale") and list(t.dims) == [6] for t in onnx.load(path).graph.initializer)
    assert host_layers(check(path, g2)) == ["QuantizeLinear", "DequantizeLinear"]


def test_the_table_names_what_stays_float(tmp_path, capsys):
    n = Net()
    path = n.save(tmp_path / "float.onnx", n.Hardmax(n.LogSoftmax(n.MatMul(n.input(2, 4), n.weights(4, 3)))))
    np.savez(tmp_path / "data.npz", n.samples()["x0"])
    assert command(path) == 0
    out = capsys.readouterr().out
    assert "MatMul0" in out
    assert "Still float: LogSoftmax1 (LogSoftmax), Hardmax2 (Hardmax)" in out


GOOD = onnx_text.normal(2, 3, 8, 8)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": GOOD}, "name them x0"),
        ({"x0": GOOD[:0]}, "no samples"),
        ({"x0": GOOD[:, :2]}, "has the shape (1, 3, 8, 8)"),
        ({"x0": GOOD.astype(np.uint8)}, "is uint8"),
        ({"x0": GOOD + np.nan}, "NaN"),
        ({"x0": GOOD * 0 + 3}, "is constant"),
        ({"x0": np.array([None])}, "never unpickled"),
        (b"PK\x03\x04", "damaged"),
        (b"text", "not a .npy or .npz"),
    ],
)
def test_bad_calibration_data_leaves_the_output_alone(model, capsys, arrays, message):
    data, output = model.with_name("data.npz"), model.with_name("q.onnx")
    output.write_bytes(b"old")
    if isinstance(arrays, bytes):
        data.write_bytes(arrays)
    else:
        np.savez(data, **arrays)
    assert command(model) == 2
    assert message in capsys.readouterr().err
    assert output.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method best", "takes minmax or percentile or entropy"),
        ("--exclude Conv7", "no layer 'Conv7'"),
        ("--max-error 0", "a positive share"),
        ("--block-size 32", "is for --weight-only"),
        ("--weight-only int4 --integer-io", "leaves activations in floats"),
        ("--mean 0.5", "are for a folder of images"),
        ("--std a", "--std takes a number"),
    ],
)
def test_bad_options_are_refused(model, capsys, options, message):
    assert command(model, *options.split()) == 2
    assert message in capsys.readouterr().err


def test_bad_models_are_refused(model):
    output, n = model.with_name("q.onnx"), Net()
    cases = {
        "quantised already": n.save(model.with_name("a.onnx"), n.stored(n.input(1, 3, 8, 8), 1)),
        "cannot read": model.with_name("data.npz"),
    }
    n = Net()
    cases["cannot quantise"] = n.save(model.with_name("b.onnx"), n.Mystery(n.input(1, 3, 8, 8)))
    for message, path in cases.items():
        with pytest.raises(tilewright.InputError, match=message):
            tilewright.quantize(path, GOOD, output)
    assert not output.exists()


@pytest.mark.parametrize("kernels", [(3, 3), pytest.param((1, 3, 1), marks=pytest.mark.full)])
def test_the_resnet_example_takes_a_folder(tmp_path, g2, kernels):
    n, weights = Net(), {}

    def add(conv, norm, outputs, inputs, kernel):
        weights[f"{conv}.weight"] = n.weights(outputs, inputs, kernel, kernel)
        for key in ("weight", "bias", "running_mean", "running_var"):
            weights[f"{norm}.{key}"] = n.random.uniform(0.1, 1, outputs).astype(np.float32)

    add("conv1", "bn1", 8, 3, 7)
    for block, inputs, outputs in (("layer1.0", 8, 8), ("layer2.0", 8, 16)):
        for at, kernel in enumerate(kernels, 1):
            add(f"{block}.conv{at}", f"{block}.bn{at}", outputs, inputs if at == 1 else outputs, kernel)
    add("layer2.0.downsample.0", "layer2.0.downsample.1", 16, 8, 1)
    save_file(
        weights | {"fc.weight": n.weights(10, 16), "fc.bias": n.weights(10)}, tmp_path / resnet.WEIGHTS_FILE
    )

    path, report = resnet.build(str(tmp_path), resnet.synthetic_images(32), tmp_path / "out")
    assert sum(layer.op == "Conv" for layer in report.layers) == 2 + 2 * len(kernels)
    assert host_layers(check(path, g2)) == ["QuantizeLinear", "DequantizeLinear"]
