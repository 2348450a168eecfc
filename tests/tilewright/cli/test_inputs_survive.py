"""No command writes over a file that it reads."""

import os

import numpy as np
import onnx
import pytest

from tests.support.onnx_text import normal, parse
from tests.support.paths import DIGITS


@pytest.fixture
def files(tmp_path, add_five):
    (tmp_path / "arch.yaml").write_text("extends: g1\n")
    (tmp_path / "digits.tflite").write_bytes(DIGITS.read_bytes())
    (tmp_path / "link").symlink_to("arch.yaml")
    os.link(tmp_path / "arch.yaml", tmp_path / "twin")
    model = parse("(float[1, 40] x) => (float[1, 10] y) { y = MatMul(x, w) }", w=normal(40, 10))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    np.savez(tmp_path / "x.npz", x=normal(1, 40))
    return lambda: {path.name: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    "line",
    [
        "compile digits.tflite --arch arch.yaml -o arch.yaml",
        "compile digits.tflite --arch arch.yaml -o link",
        "compile digits.tflite --arch arch.yaml -o twin",
        "disasm digits.tflite --arch arch.yaml -o arch.yaml",
        "profile digits.tflite --arch arch.yaml --on cycle --trace arch.yaml",
        "profile digits.tflite --arch g1 --on cycle --compare arch.yaml -o arch.yaml",
        "stats digits.tflite --arch arch.yaml --csv arch.yaml",
        "compile model.onnx --arch g2f -o weights.bin",
        "run model.onnx --arch g2f -o weights.bin",
        "run model.onnx --arch g2f --input x.npz -o x.npz",
        "quantize model.onnx --calibration x.npz -o weights.bin",
    ],
)
def test_an_output_that_is_an_input_is_refused(cli, files, line):
    before = files()
    status, _, err = cli(*line.split())
    assert status == 2 and "also reads" in err
    assert files() == before


def test_an_earlier_output_is_replaced(cli, files):
    for arch in ("g2", "arch.yaml"):
        before = files().get("out.twx")
        assert cli("compile", "digits.tflite", "--arch", arch, "-o", "out.twx").status == 0
        assert files()["out.twx"] != before
