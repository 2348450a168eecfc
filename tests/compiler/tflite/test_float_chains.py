"""Float operators between one 8-bit tensor and a QUANTIZE are one table."""

import numpy as np
import pytest

from tilewright.compiler.frontends.tflite.real_functions import BINARY, REAL_FUNCTIONS
from tilewright.verification.fuzz.networks.builder import ModelBuilder

EVERY_BYTE = [np.arange(-128, 128, dtype=np.int8)]


@pytest.mark.parametrize("name", REAL_FUNCTIONS)
def test_each_function_equals_litert_on_every_byte(equals_litert, name):
    for seed in range(4):
        model = ModelBuilder(seed)
        x = model.input((256,), scale=0.03 / (1 + seed), zero=-128 if name in ("LOG", "SQRT", "RSQRT") else 9)
        real = x.dequantize()
        if name in ("LOG", "RSQRT"):
            real = real.move("ADD", x.shape, model.constant(np.array([0.5], np.float32)))
        others = [model.constant(np.array(2 if name == "POW" else 0.7, np.float32))] * (name in BINARY)
        options = {"LEAKY_RELU": {"alpha": 0.2}, "GELU": {"approximate": seed % 2}}.get(name, {})
        result = real.move(name, x.shape, *others, **options).quantize("i16" if seed == 3 else "i8")
        function, _ = equals_litert(model.build(result), EVERY_BYTE)
        assert [op.name for op in function.ops] == ["lookup"]


def test_branches_of_one_tensor_join_in_the_table(equals_litert):
    model = ModelBuilder()
    real = model.input((256,)).dequantize()
    swish = real.mul(real.unary("LOGISTIC"), activation="relu6")
    assert len(equals_litert(model.build(swish.quantize()), EVERY_BYTE)[0].ops) == 1


def test_a_float_that_something_else_needs_is_still_computed(equals_litert):
    model = ModelBuilder()
    real = model.input((256,)).dequantize()
    function, _ = equals_litert(model.build(real.unary("NEG").quantize(), real), EVERY_BYTE, allow_host=True)
    assert [op.name for op in function.ops] == ["host", "lookup"]
