"""An activation beyond fp16 is never a silently wrong number."""

import numpy as np
import pytest

import tilewright
from tests.support.checked_models import float_network, save
from tilewright.isa.errors import InputError


@pytest.mark.parametrize("on", ["golden", "pto"])
def test_an_overflow_that_a_later_layer_hides_names_its_layer(g2f, tmp_path, on):
    model, inputs = float_network(tmp_path / "m.onnx", gain=1e3), np.full((1, 3, 6, 7), 300, np.float32)
    with pytest.raises(InputError, match=r"(?s)layer 0 \(Conv, 'first'\) overflows fp16.*--dtype bf16"):
        tilewright.run(model, g2f, on=on, inputs=inputs)
    assert np.isfinite(tilewright.run(model, g2f, on=on, inputs=inputs, dtype="bf16").outputs["y"]).all()


def test_a_binary_is_watched_too_and_the_cycle_model_is_not(cli, tmp_path):
    nodes = [
        ("MatMul", "x same", "plain", {}),
        ("Add", "plain plain", "twice", {}),
        ("Tanh", "twice", "y", {}),
    ]
    np.save("x.npy", np.float32([[1, 40000, 2]]))
    model = save(tmp_path / "m.onnx", nodes, [1, 3], {"same": np.eye(3, dtype=np.float32)})
    assert cli("compile", model, "--arch=g2f", "-o", "m.twx").status == 0
    status, _, err = cli("run", "m.twx", "--arch=g2f", "--input=x.npy", "--output=y.npz")
    assert status == 2 and "layer 1 (Add, 'twice')" in err and not (tmp_path / "y.npz").exists()
    assert cli("run", "m.twx", "--arch=g2f", "--input=x.npy", "--on=cycle").status == 0


@pytest.mark.parametrize("op, value", [("Log", 0), ("Sqrt", -1)])
def test_a_pole_or_a_nan_is_the_answer_with_a_warning(cli, tmp_path, op, value):
    nodes = [(op, "x", "odd", {}), ("Neg", "odd", "y", {})]
    np.save("x.npy", np.float32([1, value]))
    status, _, err = cli("run", save(tmp_path / "m.onnx", nodes, [2], {}), "--arch=g2f", "--input=x.npy")
    assert status == 0 and f"layer 0 ({op}, 'odd')" in err and "--dtype bf16" in err


def test_an_infinity_on_the_way_to_a_right_answer_says_nothing(cli, tmp_path):
    nodes = [("Sigmoid", "x", "gate", {}), ("Sub", "gate big", "low", {}), ("Add", "low mask", "masked", {})]
    constants = {"big": np.float32([0, 0, 50]), "mask": np.float32([0, 0, -3e38])}
    model = save(tmp_path / "m.onnx", [*nodes, ("Softmax", "masked", "y", {})], [3], constants)
    np.save("x.npy", np.float32([-200, 1, 2]))
    assert cli("run", model, "--arch=g2f", "--input=x.npy")[::2] == (0, "")
