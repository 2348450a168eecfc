"""The ONNX front end, with the oldest `onnx` and ONNX Runtime that the package allows."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.support.paths import ROOT

TESTS = (
    "tests/compiler/onnx",
    "tests/tilewright/verification/conformance/test_onnx_sweep.py",
    "tests/tilewright/quantization",
)


@pytest.mark.full
def test_nothing_is_wrong_at_the_lower_bounds(tmp_path):
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = dict(each.split(">=") for each in needed if each.startswith("onnx"))
    pins = [f"{name}=={version}" for name, version in lowest.items()]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, *pins], check=True
    )
    options = {
        "env": os.environ | {"PYTHONPATH": str(tmp_path)},
        "cwd": ROOT,
        "text": True,
        "capture_output": True,
    }
    for name, version in lowest.items():
        found = subprocess.run([sys.executable, "-c", f"import {name}; print({name}.__version__)"], **options)
        assert found.stdout.startswith(version)
    ending = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "full or not full", *TESTS], **options
    )
    assert ending.returncode == 0, ending.stdout[-4000:]
