"""Fixtures that import a model's bytes and hold the result against LiteRT."""

import numpy as np
import pytest

from tests.support.references import reference_tensors
from tilewright.compiler.frontends.tflite.importer import import_tflite
from tilewright.golden.pto.interpreter import interpret
from tilewright.isa.dtypes import DTYPES
from tilewright.runtime.host import run_host_op
from tilewright.verification.fuzz.networks.builder import random_inputs


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model.tflite"


@pytest.fixture
def load(model_path, g2):
    def load(content, *, allow_host=True):
        model_path.write_bytes(content)
        return import_tflite(model_path, g2, allow_host=allow_host).function

    return load


@pytest.fixture
def equals_litert(load, model_path):
    """Compares every layer's tensors, and returns the function with all its values."""

    def check(content, inputs=None, *, allow_host=False):
        function = load(content, allow_host=allow_host)
        inputs = random_inputs(content) if inputs is None else inputs
        state = [
            np.zeros(x.shape, DTYPES[x.dtype]) if one.initial is None else one.initial
            for one, x in zip(function.carried, function.inputs[len(inputs) :], strict=True)
        ]
        values = interpret(function, [*inputs, *state], host=run_host_op)
        expected = reference_tensors(model_path, inputs)
        compared = [(layer, output) for layer in function.layers for output in layer.outputs]
        assert compared
        for layer, output in compared:
            ours = values[output.storage].view(DTYPES[output.tensor.dtype])
            np.testing.assert_array_equal(
                ours, expected[output.source_index], f"{layer.op} {layer.name}", strict=True
            )
        return function, values

    return check
