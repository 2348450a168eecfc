"""`--op`, `--until`, and the survey of a model that cannot compile."""

import json

import numpy as np
import pytest

import tilewright
from tests.support.calls import assert_calls_agree
from tests.support.onnx_text import normal, save
from tilewright.verification.fuzz.networks.builder import ModelBuilder

TWICE = "pto 1\nfunc @twice(%x: tensor<{}[M, N]>) {{\n  %y = add %x, %x\n  return %y\n}}\n"
IN_PYTHON = """from tilewright import pto
M, N = pto.dims("M N")
@pto.kernel
def twice(x: pto.Tensor[pto.i8, M, N]):
    return x + x
"""


@pytest.fixture
def tflite(tmp_path):
    b = ModelBuilder(1)
    x = b.input((2, 8)).dense(6)
    y = b.operator("CUSTOM", [x], x.like(), custom_code="Twice").dense(3)
    for name, text in (("twice.pto", TWICE.format("i8")), ("twice.py", IN_PYTHON)):
        (tmp_path / name).write_text(text)
    (tmp_path / "model.tflite").write_bytes(b.build(y))
    return tmp_path / "model.tflite"


@pytest.fixture
def onnx(tmp_path):
    (tmp_path / "twice.pto").write_text(TWICE.format("f16"))
    return save(
        tmp_path, "(float[2,8] x) => (y) { a = MatMul(x, w) b = local.Twice(a) y = Relu(b) }", w=normal(8, 6)
    )


@pytest.mark.parametrize("kernel", ["twice.pto", "twice.py:twice"])
def test_a_kernel_is_compiled_into_the_program_and_verified(cli, tflite, tiny_flags, kernel):
    found = json.loads(
        cli("verify", tflite, "--op", f"Twice={kernel}", "--no-host", "--json", *tiny_flags).out
    )
    assert (found["match"], found["tensors_compared"], found["layers"][1]["op"]) == (True, 3, "Twice")


@pytest.mark.parametrize("name", ["Twice", "local.Twice"])
def test_a_kernel_in_an_onnx_model(onnx, g2f, name):
    ops, x = {name: onnx.with_name("twice.pto")}, normal(2, 8)
    assert len(assert_calls_agree(onnx, g2f, ops=ops).steps) == 1
    y = tilewright.run(onnx, g2f, inputs=x, ops=ops).outputs["y"]
    np.testing.assert_allclose(y, np.maximum(2 * x @ normal(8, 6), 0), atol=0.02)


@pytest.mark.parametrize("model", ["tflite", "onnx"])
def test_a_function_stands_in_on_the_host(request, g2f, model):
    path, ops = request.getfixturevalue(model), {"Twice": lambda x: x + x}
    program = assert_calls_agree(path, g2f, ops=ops, host=["Twice"])
    (ours,), (theirs,) = (
        tilewright.run(path, g2f, ops=given).outputs.values()
        for given in (ops, {"Twice": path.with_name("twice.pto")})
    )
    np.testing.assert_allclose(ours, theirs, atol=0.01)
    assert tilewright.run(program, g2f).host_ops
    with pytest.raises(tilewright.InputError, match="host"):
        tilewright.compile(path, g2f, ops=ops, allow_host=False)


@pytest.mark.parametrize("model, tensor", [("tflite", "t3"), ("onnx", "a")])
def test_a_model_ends_at_a_tensor(request, g2f, model, tensor):
    program = assert_calls_agree(request.getfixturevalue(model), g2f, until=[tensor])
    assert [output.label for output in program.outputs] == [tensor]


@pytest.mark.parametrize("model", ["tflite", "onnx"])
def test_a_refusal_names_the_ways_round_and_stats_surveys_the_model(cli, request, model):
    path = request.getfixturevalue(model)
    ending = cli("run", path, "--arch", "g2f")
    assert ending.status == 2
    assert all(word in ending.err for word in ("Twice", "--until", "--op", "stats"))
    ending = cli("stats", path, "--json")
    (found,) = json.loads(ending.out)["models"]
    assert (ending.status, found["layers"][1]["op"], found["layers"][0]["macs"]) == (0, "Twice", 96)
    assert not any(verdict["ok"] for verdict in found["generations"].values())


@pytest.mark.parametrize(
    "text, message",
    [
        (TWICE.format("i32"), "is i32[2, 6], but the operator's is i8[2, 6]"),
        (TWICE.format("i8").replace("M, N", "M, 7"), "is i8[2, 7], but"),
        (TWICE.format("i8").replace("return %y", "return %y, %x"), "2 output(s)"),
        (TWICE.format("i8").replace("]>)", "]>, %z: tensor<i8[M, N]>)"), "2 input(s)"),
    ],
)
def test_a_kernel_that_does_not_fit_is_named(cli, tflite, text, message):
    tflite.with_name("twice.pto").write_text(text)
    ending = cli("run", tflite, "--op", "Twice=twice.pto")
    assert (ending.status, message in ending.err) == (2, True), ending.err


def test_an_unknown_operator_is_given_near_names(cli, tflite):
    assert "'Twice'" in cli("run", tflite, "--op", "twice=twice.pto").err
