"""`verify` of ONNX and float models, through the command line and on the RTL."""

import json
import shlex

import numpy as np
import pytest

import tilewright
from tests.support.checked_models import float_network, qdq_network
from tilewright.cli import main
from tilewright.verification.compare import tolerance


@pytest.fixture
def verify(capfd):
    def run(*arguments):
        return main(["verify", *map(str, arguments)]), *capfd.readouterr()

    return run


def test_a_float_model_reports_each_layers_error(verify, tmp_path, tiny_flags):
    status, out, _ = verify(float_network(tmp_path / "m.onnx"), *tiny_flags, "--json")
    result = json.loads(out)
    assert (status, result["match"], result["oracle"], result["host_ops"]) == (0, True, "ONNX Runtime", [])
    assert all(layer["error"] < layer["tolerance"] == 2**-7 for layer in result["layers"])
    assert result["outputs"][0]["cosine"] > 0.99999


def test_an_int8_model_is_measured_in_steps(verify, tmp_path, tiny_flags):
    status, out, _ = verify(qdq_network(tmp_path / "m.onnx"), *tiny_flags)
    assert status == 0 and "allowed" in out and "1 step" in out and "agree with ONNX Runtime" in out


def test_a_reproducer_has_the_external_data_dimensions_and_type(verify, tmp_path, tiny_flags, monkeypatch):
    monkeypatch.setitem(tolerance.TOLERANCES, "bf16", 1e-3)
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    model = float_network(tmp_path / "m.onnx", batch="N", **external)
    flags = ["--dim=N=2", "--dtype=bf16", "--json", "--no-waveform"]
    status, out, _ = verify(model, *tiny_flags, *flags, "--keep", tmp_path / "kept")
    first = json.loads(out)
    assert (status, first["mismatch"]["reference"], first["mismatch"]["layer"]) == (1, "ONNX Runtime", 0)
    model.unlink()
    (tmp_path / "weights.bin").unlink()
    status, out, _ = verify(*shlex.split(first["replay"])[2:], *flags[2:], "--keep", tmp_path / "again")
    assert (status, json.loads(out)["mismatch"]) == (1, first["mismatch"])


@pytest.mark.parametrize(
    "command", [["verify"], ["run", "--on=verilator"], ["run", "--on=verilator", "--cycle-limit=99999"]]
)
def test_an_overflow_is_named(capfd, tmp_path, tiny_flags, command):
    np.save(tmp_path / "x.npy", np.full((1, 3, 6, 7), 300, np.float32))
    model = float_network(tmp_path / "m.onnx", gain=1e3)
    assert main([*command, str(model), "--input", str(tmp_path / "x.npy"), *tiny_flags]) == 2
    assert "'first') overflows fp16" in capfd.readouterr().err


@pytest.mark.full
def test_the_float_resnet_of_mlperf_tiny(models, g2f):
    result = tilewright.verify(models / "pretrainedResnet.tflite", g2f, allow_host=False)
    assert result.match and result.tensors_compared == len(result.report.layers) == 16
    assert result.outputs[0].cosine > 0.9999
