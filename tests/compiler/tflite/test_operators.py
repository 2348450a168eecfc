"""Every operator, and whole networks, against LiteRT's reference kernels."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.operator_cases import OPERATOR_CASES
from tilewright.compiler.frontends.tflite.lowerings import LOWERINGS
from tilewright.compiler.frontends.tflite.reader import read_model
from tilewright.golden.pto.interpreter import interpret
from tilewright.verification.fuzz.networks.builder import (
    ModelBuilder,
    random_inputs,
    recurrent,
    with_random_weights,
)
from tilewright.verification.fuzz.networks.recipe import random_model

NETWORK_MACS = {
    "pretrainedResnet_quant": 12_501_632,
    "kws_ref_model": 2_656_768,
    "vww_96_int8": 7_489_664,
    "ad01_int8": 264_192,
}


@pytest.mark.parametrize("name", OPERATOR_CASES)
def test_directed_case(equals_litert, name):
    equals_litert(OPERATOR_CASES[name]())


def test_directed_cases_cover_every_lowering_for_the_accelerator():
    covered = {op.name for case in OPERATOR_CASES.values() for op in read_model(case()).operators}
    elsewhere = [Path(__file__).with_name("test_more_operators.py"), Path(recurrent.__file__)]
    named = {name for name in LOWERINGS for path in elsewhere if f'"{name}"' in path.read_text()}
    assert set(LOWERINGS) - covered - named == {"DEQUANTIZE", "Table"}


@pytest.mark.parametrize("seed", range(100))
def test_random_model(equals_litert, seed):
    equals_litert(random_model(seed))


@pytest.mark.full
@pytest.mark.parametrize("first", range(100, 5100, 250))
def test_many_random_models(equals_litert, first):
    for seed in range(first, first + 250):
        equals_litert(random_model(seed))


def test_random_models_rarely_saturate(load):
    shares = []
    for seed in range(60):
        function = load(content := random_model(seed, state=False))
        result = interpret(function, random_inputs(content))[function.outputs[0].name]
        shares.append(np.isin(result, (-128, 127)).mean())
    assert np.mean(shares) < 0.15


@pytest.mark.parametrize("name", NETWORK_MACS)
def test_reference_network(equals_litert, models, name):
    function, _ = equals_litert((models / f"{name}.tflite").read_bytes())
    assert sum(layer.macs for layer in function.layers) == NETWORK_MACS[name]


@pytest.mark.parametrize("name", NETWORK_MACS)
def test_reference_network_with_dense_random_weights(equals_litert, models, name):
    function, values = equals_litert(with_random_weights((models / f"{name}.tflite").read_bytes()))
    for layer in function.layers:
        result = values[layer.outputs[0].storage]
        assert result.size < 16 or len(np.unique(result)) > 3, f"{layer.name} would hide errors"


def test_a_convolution_without_bias_equals_one_with_zeros(equals_litert, load):
    """LiteRT itself insists on the bias."""

    def convolution(bias):
        model = ModelBuilder()
        return model.build(model.input((1, 5, 5, 3), scale=0.1).conv(4, bias=bias, scale=0.3, zero=2))

    reference, expected = equals_litert(convolution([0] * 4))
    function = load(content := convolution(False))
    actual = interpret(function, random_inputs(content))
    assert np.array_equal(actual[function.outputs[0].name], expected[reference.outputs[0].name])
