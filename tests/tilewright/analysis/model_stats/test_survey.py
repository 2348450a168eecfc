import csv
import io
import json
import shutil

import numpy as np
import pytest

from tests.support import onnx_text
from tests.support.paths import DIGITS, PTO_EXAMPLES
from tilewright import InputError, run
from tilewright.analysis.model_stats.report import Totals
from tilewright.analysis.model_stats.survey import stats
from tilewright.isa.pto.ir import Type
from tilewright.verification.fuzz.networks.builder import ModelBuilder

GEMM = PTO_EXAMPLES / "gemm.pto"


@pytest.fixture
def float_model(tmp_path):
    graph = "(float[batch, 3, 6, 5] x) => (float[batch, 4, 4, 3] y) { c = Conv(x, w) y = Relu(c) }"
    return onnx_text.save(tmp_path, graph, w=onnx_text.normal(4, 3, 3, 3))


@pytest.fixture
def host_model(tmp_path):
    graph = "(int32[4, 6] x) => (int32[4, 6] y) { t = ReverseSequence(x, n) y = Add(t, x) }"
    model = onnx_text.parse(graph, n=[1, 2, 3, 4, 1, 2])
    model.graph.node[0].name, model.graph.node[1].name = "=cmd()\x1b[2J", 'a,"b"\nc'
    path = tmp_path / "@host.ONNX"
    path.write_bytes(model.SerializeToString())
    return path


def test_shapes_macs_and_bytes_of_a_layer(tmp_path, g1):
    model = ModelBuilder()
    path = tmp_path / "m.tflite"
    path.write_bytes(model.build(model.input((1, 6, 5, 3)).conv(4, 3, padding="valid").max_pool(2)))
    (found,) = stats(path, g1).models
    conv, pool = found.layers
    assert (conv.op, conv.macs) == ("CONV_2D", 4 * 3 * 4 * 27)
    assert (conv.inputs, conv.outputs) == ((Type((1, 6, 5, 3), "i8"),), (Type((1, 4, 3, 4), "i8"),))
    assert conv.weights == (Type((3, 3, 3, 4), "i8"),)
    # Each channel has a bias and a multiplier of 32 bits, and a shift of 8.
    assert conv.constant_bytes == 27 * 4 + 4 * 9
    assert (pool.inputs, pool.weights, pool.constant_bytes) == (conv.outputs, (), 0)
    assert found.totals == Totals(2, 1296, 144, 90 + 48, 48 + 8) and found.largest_tensor_bytes == 90


def test_operators_are_summed_over_the_models(tmp_path, g1):
    report = stats([DIGITS, shutil.copy(DIGITS, tmp_path), DIGITS], g1)
    assert len(report.models) == 2 and report.totals.macs == 2 * 42_752
    assert list(report.operators)[:2] == ["CONV_2D", "FULLY_CONNECTED"]
    assert (report.operators["CONV_2D"].count, report.operators["ADD"].input_bytes) == (4, 4 * 512)


def test_a_float_model_keeps_its_own_axes_and_is_refused_without_floats(float_model, g1, g2f):
    (found,) = stats(float_model, [g1, g2f], dims={"batch": 2}, dtype="bf16").models
    assert found.counted_on == "g2f" and "has no floats" in found.generations["g1"].reason
    assert found.layers[0].inputs[0].shape == (2, 3, 6, 5) and found.layers[0].weights[0].dtype == "bf16"
    assert found.layers[-1].outputs[0].shape == (2, 4, 4, 3)
    assert found.macs == run(float_model, g2f, dims={"batch": 2}).macs == 2 * 48 * 27
    (alone,) = stats(float_model, g1, dims={"batch": 2}).models
    assert alone.macs == found.macs and not alone.generations["g1"].ok


def test_a_dimension_binds_the_models_that_have_it(float_model, g2f):
    report = stats([float_model, GEMM, DIGITS], g2f, dims={"batch": 1, "M": 3})
    assert [model.macs for model in report.models] == [48 * 27, 3 * 64 * 64, 42_752]
    with pytest.raises(InputError, match="no model has the dimension 'm'"):
        stats([GEMM, DIGITS], g2f, dims={"m": 3})
    with pytest.raises(InputError, match="--dim batch=N"):
        stats(float_model, g2f)


def test_json_lists_every_generation_and_its_host_work_as_run_does(cli, host_model, g2):
    ending = cli("stats", host_model, "--json")
    (model,) = json.loads(ending.out)["models"]
    assert ending.status == 0 and list(model["generations"]) == ["g0", "g1", "g2", "g2f", "g3", "g4", "g4f"]
    assert model["generations"]["g2"]["host_ops"] == run(host_model, g2).host_ops != []
    assert model["layers"][1]["inputs"] == [{"shape": [4, 6], "dtype": "i32"}] * 2


def test_names_stay_text_in_the_csv_and_the_tables(cli, host_model, tmp_path):
    ending = cli("stats", host_model.name, "--arch", "g1", "--set", "cores=2", "--csv", "out.csv")
    assert ending.status == 0 and "\x1b" not in ending.out and "ReverseSequence (host)" in ending.out
    rows = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_bytes().decode(), newline=""))
    assert [(row["model"], row["name"], row["outputs"], row["on_g1+cores=2"]) for row in rows] == [
        ("'@host.ONNX", "'=cmd()\x1b[2J", "i32[4x6]", "host"),
        ("'@host.ONNX", 'a,"b"\nc', "i32[4x6]", "accelerator"),
    ]


@pytest.mark.parametrize("name", ["cut.tflite", "cut.onnx", "cut.pto"])
def test_a_bad_file_in_a_folder_is_named_and_the_rest_is_counted(cli, tmp_path, g1, name):
    (tmp_path / "zoo/deep/.hidden").mkdir(parents=True)
    shutil.copy(DIGITS, tmp_path / "zoo/deep/good.TFLITE")
    for path in (name, "notes.txt", "deep/.hidden/x.onnx"):
        (tmp_path / "zoo" / path).write_bytes(DIGITS.read_bytes()[:100])
    ending = cli("stats", "zoo", "--arch", "g1", "--json")
    report = json.loads(ending.out)
    assert ending.status == 2 and ending.err.count("error: ") == 1 and f"zoo/{name}" in ending.err
    assert (report["macs"], list(report["errors"])) == (42_752, [f"zoo/{name}"])
    with pytest.raises(InputError, match=name):
        stats("zoo", g1)


@pytest.mark.parametrize(
    "arguments, said",
    [
        (["absent"], "cannot read absent"),
        (["."], ". has no .tflite, .onnx or .pto file"),
        (["x.npy"], "stats needs a .tflite, .onnx or .pto file, not x.npy"),
        ([DIGITS, "--dtype", "fp8"], "--dtype takes fp16 or bf16"),
        ([DIGITS, "--csv", "no/out.csv"], "there is no folder no"),
        (["--csv", "first.tflite", DIGITS], "first.tflite is a model's name"),
    ],
)
def test_bad_input_prints_no_report(cli, arguments, said):
    np.save("x.npy", 0)
    ending = cli("stats", *arguments, "--arch", "g1")
    assert (ending.status, ending.out) == (2, "") and said in ending.err
