"""The kinds of host step."""

import numpy as np
import pytest

from tilewright.compiler.frontends.tflite.litert import run_reference
from tilewright.isa.binary.program import HostStep, TensorInfo
from tilewright.isa.errors import InputError
from tilewright.runtime.host import run_host
from tilewright.verification.fuzz.networks.builder import ModelBuilder


def step(kind, source, target, size, payload=b"", **attributes):
    tensors = (TensorInfo("x", (size,), source),), (TensorInfo("y", (size,), target),)
    return HostStep(kind, 3, *tensors, attributes, payload)


def test_quantize_takes_ties_away_and_saturates():
    x = np.float32([0.25, -0.25, 0.75, 0.24999999, 3e38, -np.inf, np.nan])
    (y,) = run_host(step("quantize", "f32", "i8", 7, scale=0.5, zero=10), [x])
    np.testing.assert_array_equal(y, np.int8([11, 9, 12, 10, 127, -128, 10]), strict=True)


@pytest.mark.parametrize("dtype", ["i8", "u8", "i16"])
def test_float_conversions_equal_litert_next_to_ties(dtype):
    model = ModelBuilder()
    quantized = model.input((900,), "f32").quantize(dtype, scale=0.0371)
    restored = quantized.dequantize()
    ties = ((np.arange(-150, 150) + 0.5) * quantized.scale).astype(np.float32)
    x = np.concatenate([ties, np.nextafter(ties, np.float32(99)), np.nextafter(ties, np.float32(-99))])
    expected, _ = run_reference(model.build(restored), [x], what="the model")
    attributes = {"scale": quantized.scale, "zero": quantized.zero}
    (q,) = run_host(step("quantize", "f32", dtype, 900, **attributes), [x])
    (y,) = run_host(step("dequantize", dtype, "f32", 900, **attributes), [q])
    np.testing.assert_array_equal(q, expected[quantized.index], strict=True)
    np.testing.assert_array_equal(y, expected[restored.index], strict=True)


def test_a_payload_runs_and_must_give_what_the_step_declares():
    model = ModelBuilder()
    payload, x = model.build(model.input((2,), "i32").unary("NEG")), np.int32([4, -5])
    assert run_host(step("tflite", "i32", "i32", 2, payload), [x])[0].tolist() == [-4, 5]
    with pytest.raises(InputError, match=r"layer 3 gave int32 \[2\] .* declares int8 \[2\]"):
        run_host(step("tflite", "i32", "i8", 2, payload), [x])


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="unknown kind 'sort'"):
        run_host(step("sort", "i8", "i8", 1), [np.int8([0])])
