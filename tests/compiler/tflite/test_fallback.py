"""What goes to the host, and what is refused."""

import numpy as np
import pytest

from tilewright.compiler.tflite.reader import read_model
from tilewright.fuzz.networks.builder import ModelBuilder
from tilewright.isa.errors import InputError

IMAGE = (1, 4, 5, 3)


def _mirror_pad(model):
    x, margins = model.input(IMAGE), ((0, 0), (1, 2), (2, 0), (0, 0))
    options = {"options": {"mode": 1}, "options_table": "MirrorPadOptions"}
    return model.operator("MIRROR_PAD", [x, margins], x.like((1, 7, 7, 3)), **options).conv(2)


def _top_k(model):
    x = model.input((2, 9))
    return model.operator("TOPK_V2", [x, 3], [x.like((2, 3)), model.tensor((2, 3), "i32")])[1]


def _float_island(model):
    x = model.input(IMAGE).dequantize()
    options = {"options": {"approximate": True}, "options_table": "GeluOptions"}
    return model.operator("GELU", [x], x.like(), **options).quantize()


def _same_input_twice(model):
    x = model.input(IMAGE)
    return model.operator("LESS_EQUAL", [x, x], model.tensor(IMAGE, "bool"))


HOST_CASES = {
    "options_survive": (_mirror_pad, ["tflite"]),
    "two_results": (_top_k, ["tflite"]),
    "float_island": (_float_island, ["dequantize", "tflite", "quantize"]),
    "same_input_twice": (_same_input_twice, ["tflite"]),
    "float_edges": (
        lambda m: m.input(IMAGE, "f32").quantize().conv(4).dequantize(),
        ["quantize", "dequantize"],
    ),
    "moving_int64": (lambda m: m.input((3, 9), "i64").transpose((1, 0)), ["tflite"]),
    "int16_long_sums": (lambda m: m.input((2, 2000), "i16").dense(3), ["tflite"]),
    "int16_large_bias": (lambda m: m.input(IMAGE, "i16").conv(2, bias=[2**33, 0]), ["tflite"]),
    "overflowing_factor": (lambda m: m.input(IMAGE).conv(2, scale=1e-9), ["tflite"]),
    "bilinear_uint8": (lambda m: m.input(IMAGE, "u8").resize((7, 7), bilinear=True), ["tflite"]),
}


@pytest.mark.parametrize("name", HOST_CASES)
def test_host_steps_equal_litert(equals_litert, load, name):
    case, kinds = HOST_CASES[name]
    model = ModelBuilder()
    content = model.build(case(model))
    function, _ = equals_litert(content, allow_host=True)
    assert [op.attributes["kind"] for op in function.ops if op.name == "host"] == kinds
    with pytest.raises(InputError) as refusal:
        load(content, allow_host=False)
    assert str(refusal.value).count("needs the host") == len(kinds)


def test_a_payload_holds_only_its_own_operator(load):
    model = ModelBuilder()
    payload = read_model(load(model.build(_mirror_pad(model))).ops[0].attributes["payload"])
    assert [(op.name, op.options) for op in payload.operators] == [("MIRROR_PAD", {"mode": 1})]
    assert len(payload.tensors) == 3


def test_all_that_cannot_run_is_named_at_once(load):
    model = ModelBuilder()
    x = model.input((2, 6))
    x = model.operator("CUSTOM", [x], x.like(), custom_code="Detect").tanh()
    x = model.operator("WHILE", [x], x.like())
    x = model.operator("ADD", [x, model.tensor(x.shape, variable=True)], x.like())
    x = x.move("RESHAPE", (3, 4), model.input((2,), "i32"))
    reduced = model.tensor((1, 4), dynamic_axes=(0, 1))
    x = model.operator("REDUCE_PROD", [x, model.input((1,), "i32")], reduced, {"keep_dims": True})
    text = model.operator("CAST", [x], model.tensor(x.shape, "string"))
    with pytest.raises(InputError) as refusal:
        load(model.build(text))
    lines = str(refusal.value).splitlines()[1:]
    expected = [
        ("0 (CUSTOM", "'Detect'"),
        ("2 (WHILE", "control flow"),
        ("3 (ADD", "variable"),
        ("4 (RESHAPE", "dynamic shape"),
        ("5 (REDUCE_PROD", "dynamic shape"),
        ("6 (CAST", "string"),
        ("output", "string"),
    ]
    for line, (subject, reason) in zip(lines, expected, strict=True):
        assert subject in line and reason in line


def test_an_input_of_open_size_is_refused(load):
    model = ModelBuilder()
    with pytest.raises(InputError, match="input 't0': it has a dynamic shape"):
        load(model.build(model.input((1, 1, 1, 3), dynamic_axes=(1, 2)).tanh()))


@pytest.mark.parametrize("weights", [np.ones((3, 4), np.float32), np.ones((3, 4), np.int8)])
def test_without_floats_a_float_model_is_refused_even_with_quantised_weights(load, weights):
    model = ModelBuilder()
    inputs = [model.input((1, 4), "f32"), model.constant(weights), None]
    with pytest.raises(InputError, match="--arch g2f"):
        load(model.build(model.operator("FULLY_CONNECTED", inputs, model.tensor((1, 3), "f32"))))
