"""LiteRT as the oracle."""

import sys
from contextlib import closing

import numpy as np
import pytest

from tests.support.references import reference_tensors
from tilewright.compiler.frontends.tflite import litert
from tilewright.isa.errors import InputError
from tilewright.verification.fuzz.networks.builder import ModelBuilder, recurrent

X = np.int8([[-3, 4], [5, -6]])


@pytest.fixture
def path(tmp_path):
    model = ModelBuilder()
    x = model.input((2, 2), zero=0)
    (tmp_path / "model.tflite").write_bytes(model.build(x.move("RELU", x.shape).transpose((1, 0))))
    return tmp_path / "model.tflite"


def test_every_computed_tensor_comes_back_in_silence(path, capfd):
    tensors = {index: data.tolist() for index, data in reference_tensors(path, [X]).items()}
    assert tensors == {0: X.tolist(), 1: [[0, 4], [5, 0]], 2: [[0, 5], [4, 0]]}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("inputs", [[], [X[:1]], [X.astype(np.float32)]])
def test_wrong_inputs_are_refused(path, inputs):
    with pytest.raises(InputError, match="LiteRT cannot run"):
        reference_tensors(path, inputs)


def test_a_foreign_or_missing_file_is_refused(path):
    path.write_bytes(b"not a model at all")
    with pytest.raises(InputError, match="LiteRT cannot run"):
        reference_tensors(path, [X])
    with pytest.raises(InputError, match="cannot read"):
        reference_tensors(path.with_name("absent.tflite"), [X])


def test_an_abort_in_a_kernel_is_an_error_and_not_the_end_of_the_process(path):
    model = ModelBuilder()
    path.write_bytes(model.build(model.input((1, 1000)).softmax()))
    with pytest.raises(InputError, match="crashed"):
        reference_tensors(path, [np.zeros((1, 1000), np.int8)])


def test_a_call_after_an_abort_is_an_error_too():
    model = ModelBuilder()
    content = model.build(model.input((1, 1000)).softmax())
    with closing(litert.graph_runner(content, None, [1], "it")) as runner:
        for message in ("crashed", "has ended"):
            with pytest.raises(InputError, match=message):
                runner({0: np.zeros((1, 1000), np.int8)})


def test_a_kernel_that_does_not_return_is_stopped(path, monkeypatch):
    monkeypatch.setattr(litert, "_LEAST_SECONDS", 0.1)
    model = ModelBuilder()
    x = model.input((2, 2), zero=0)
    path.write_bytes(model.build(recurrent.repeat(x, 2**31 - 1, lambda x: x.transpose((1, 0)))))
    with pytest.raises(InputError, match="did not finish"):
        reference_tensors(path, [X])


def test_without_litert_the_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(InputError, match="pip install ai-edge-litert"):
        reference_tensors(path, [X])
