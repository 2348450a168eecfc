"""The instructions of the example overlays on the RTL."""

import pytest

import tilewright
from tests.support.overlays import overlay
from tests.support.paths import OVERLAYS
from tilewright.cli import main
from tilewright.verification.fuzz.networks.builder import ModelBuilder

SMALL = ("array.rows=4", "array.cols=4", "sram.kib=32")


@pytest.mark.full
def test_under_icarus(tmp_path, capsys):
    prelu = (OVERLAYS / "prelu.yaml").read_text().removeprefix("version: 1\n")
    spec = overlay(tmp_path, f"extends: {OVERLAYS / 'absdiff.yaml'}\n{prelu}")
    flags = ["--arch=g1", *(f"--set={setting}" for setting in SMALL), f"--spec={spec}"]
    assert main(["fuzz", *flags, "--sim=icarus", "--only=vabsdiff,vprelu", "--count=2"]) == 0
    assert "0 of 2 cases failed" in capsys.readouterr().out

    builder, path = ModelBuilder(seed=1), tmp_path / "prelu.tflite"
    path.write_bytes(
        builder.build(builder.input((1, 4, 4, 8)).prelu(builder.random_constant((1, 1, 8), scale=0.004)))
    )
    machine = tilewright.load_machine("g1", settings=SMALL, spec=spec)
    for model in (path, OVERLAYS / "motion.onnx"):
        assert tilewright.verify(model, machine, simulator="icarus").match
