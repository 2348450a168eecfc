"""A model with operators that the machine lacks, through the command line."""

import json

import numpy as np
import pytest

from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.writer import write_model


@pytest.fixture
def division(tmp_path):
    three = Tensor("three", (1,), "i16", data=np.int16([3]))
    tensors = (*(Tensor(name, (1, 4), "i16") for name in ("x", "third", "digit")), three)
    operators = (Operator("FLOOR_DIV", (0, 3), (1,)), Operator("FLOOR_MOD", (1, 3), (2,)))
    (tmp_path / "division.tflite").write_bytes(write_model(Model(tensors, operators, (0,), (2,))))
    return "division.tflite"


@pytest.mark.parametrize("on", ["golden", "pto"])
def test_host_steps_run_in_order_and_are_listed(cli, division, on):
    x = np.int16([[-4, 2, 7, 100]])
    np.save("x.npy", x)
    ending = cli("run", division, "--on", on, "--input", "x.npy", "-o", "y.npz", "--json")
    assert json.loads(ending.out)["host_ops"] == ["FLOOR_DIV (third)", "FLOOR_MOD (digit)"]
    assert np.array_equal(np.load("y.npz")["digit"], x // 3 % 3)


@pytest.mark.parametrize("file", ["division.tflite", "division.twx"])
def test_no_host_names_every_such_operator_at_once(cli, division, tmp_path, file):
    assert cli("compile", division, "-o", "division.twx").status == 0
    ending = cli("run", file, "--no-host", "-o", "y.npz")
    assert (ending.status, ending.out) == (2, "") and "FLOOR_DIV" in ending.err and "FLOOR_MOD" in ending.err
    assert not (tmp_path / "y.npz").exists()
