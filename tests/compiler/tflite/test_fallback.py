"""What goes to the host, and what is refused."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from tilewright.compiler.frontends.tflite.reader import read_model
from tilewright.isa.errors import InputError
from tilewright.verification.fuzz.networks.builder import ModelBuilder

IMAGE = (1, 4, 5, 3)


def _running_sum(model):
    x = model.input(IMAGE, "i32")
    options = {"options": {"exclusive": True, "reverse": False}, "options_table": "CumsumOptions"}
    return model.operator("CUMSUM", [x, 1], x.like(), **options)


def _top_k(model):
    x = model.input((2, 9), "i64")
    return model.operator("TOPK_V2", [x, 3], [x.like((2, 3)), model.tensor((2, 3), "i32")])[1]


def _float_island(model):
    x = model.input(IMAGE).dequantize()
    return model.operator("REVERSE_V2", [x, (1,)], x.like()).quantize()


def _same_input_twice(model):
    x = model.input(IMAGE, "i32")
    return model.operator("ADD_N", [x, x], x.like())


HOST_CASES = {
    "options_survive": (_running_sum, ["tflite"]),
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
    payload = read_model(load(model.build(_running_sum(model))).ops[0].attributes["payload"])
    assert [(op.name, op.options) for op in payload.operators] == [
        ("CUMSUM", {"exclusive": True, "reverse": False})
    ]
    assert len(payload.tensors) == 3


def test_all_that_cannot_run_is_named_at_once(load):
    model = ModelBuilder()
    x = model.input((2, 6))
    x = model.operator("CUSTOM", [x], x.like(), custom_code="Detect").tanh()
    x = model.operator("RESHAPE", [x, model.input((2,), "i32")], _open(x, (1, 1), (0, 1)))
    operands = [model.input((3, 4), "bool"), model.input((1,), "i32")]
    reduced = model.tensor((1, 1), "bool", dynamic_axes=(0, 1))
    x = model.operator("REDUCE_ANY", operands, reduced, {"keep_dims": True}, options_table="ReducerOptions")
    text = model.operator("CAST", [x], model.tensor(x.shape, "string"))
    with pytest.raises(InputError) as refusal:
        load(model.build(text))
    lines = str(refusal.value).splitlines()[1:]
    expected = [
        ("0 (CUSTOM", "'Detect'"),
        ("2 (RESHAPE", "dynamic shape"),
        ("3 (REDUCE_ANY", "dynamic shape"),
        ("4 (CAST", "string"),
        ("output", "string"),
        ("hint", "--until"),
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


def _open(x, shape, axes=(0,)):
    """A result as a converter stores it, with 1 for each open size."""
    return x.builder.tensor(shape, x.dtype, x.scale, x.zero, dynamic_axes=axes)


def _dilation(model):
    x, margins = model.input((1, 8, 6, 3), dynamic_axes=(0,)), ((2, 2), (2, 2))
    x = model.operator("SPACE_TO_BATCH_ND", [x, (2, 2), margins], _open(x, (1, 6, 5, 3)))
    x = x.conv(5, padding="valid")
    model.tensors[x.index] = replace(x.tensor, dynamic_axes=(0,))
    return model.operator("BATCH_TO_SPACE_ND", [x, (2, 2), ((0, 0), (0, 0))], _open(x, (1, 8, 6, 5)))


def _tiled_batch(model):
    x = model.input((1, 4), dynamic_axes=(0,))
    x = model.operator("TILE", [x, (3, 1)], _open(x, (1, 4)))
    return model.operator("REVERSE_V2", [x, (0,)], _open(x, (1, 4)))


def _batch_on_another_axis(model):
    x = model.input((1, 3, 4), dynamic_axes=(0,))
    x = model.operator("RESHAPE", [x, (-1, 4)], _open(x, (1, 4)))
    x = model.operator("TRANSPOSE", [x, (1, 0)], _open(x, (4, 1), (1,)))
    return model.operator("REVERSE_V2", [x, (1,)], _open(x, (4, 1), (1,)))


def _computed_shape(model):
    x = model.input((1, 3, 4), dynamic_axes=(0,))
    sizes = model.operator("SHAPE", [x], model.tensor((3,), "i32"), {"out_type": 2})
    sizes = model.operator("REVERSE_V2", [sizes, (0,)], sizes.like())
    return model.operator("RESHAPE", [x, sizes], _open(x, (1, 1, 1), (0, 1, 2))).move(
        "REVERSE_V2", (4, 3, 1), (0,)
    )


@pytest.mark.parametrize(
    "case, shapes",
    [
        (_dilation, []),
        (_tiled_batch, [(3, 4)]),
        (_batch_on_another_axis, [(4, 3)]),
        (_computed_shape, [(4, 3, 1)]),
    ],
)
def test_an_open_batch_may_change_within_the_model(equals_litert, case, shapes):
    model = ModelBuilder()
    function, _ = equals_litert(model.build(case(model)), allow_host=True)
    assert [op.result.shape for op in function.ops if op.name == "host"] == shapes


def _of_type(name, dtype, *operands):
    def case(model):
        x = model.input((2, 3), dtype)
        return model.operator(name, [x, *operands], x.like())

    return case


def _move_of_a_type_without_a_kernel(model):
    x = model.input((4, 3), "u16")
    return model.operator("REVERSE_V2", [x, (0,)], x.like())


def _wrong_stored_shape(model):
    x = model.input((4, 3))
    return model.operator("REVERSE_V2", [x, (0,)], x.like((2, 3)))


@pytest.mark.parametrize(
    "case, message",
    [
        (_of_type("SIN", "i8"), r"0 \(SIN, 't1'\): LiteRT cannot run it"),
        (_of_type("NEG", "u8"), r"0 \(NEG, 't1'\): LiteRT cannot run it"),
        (_of_type("STABLEHLO_COSINE", "i32"), "LiteRT cannot run it"),
        (_move_of_a_type_without_a_kernel, "LiteRT cannot run it"),
        (_wrong_stored_shape, r"gives the shape \[4, 3\], but the file declares \[2, 3\]"),
    ],
)
def test_what_the_host_cannot_run_is_refused_when_compiling(load, case, message):
    model = ModelBuilder()
    with pytest.raises(InputError, match=message):
        load(model.build(case(model)))


def test_an_operator_that_fails_on_some_values_only_is_kept(equals_litert):
    model = ModelBuilder()
    a, b = model.input((3,), "i16", scales=(), zeros=()), model.input((3,), "i16", scales=(), zeros=())
    content = model.build(model.operator("FLOOR_DIV", [a, b], model.tensor((3,), "i16", scales=(), zeros=())))
    function, values = equals_litert(content, [np.int16([7, -7, 9]), np.int16([2, 2, -3])], allow_host=True)
    assert values[function.outputs[0].name].tolist() == [3, -4, -3]


def test_sizes_that_arrive_as_an_input_are_taken_as_stored(equals_litert):
    model = ModelBuilder()
    x = model.input((2, 3), "bool")
    y = model.operator(
        "REDUCE_ANY", [x, model.input((1,), "i32")], x.like((3,)), options_table="ReducerOptions"
    )
    inputs = [np.array([[1, 0, 0], [1, 0, 1]], bool), np.int32([0])]
    function, values = equals_litert(model.build(y), inputs, allow_host=True)
    assert values[function.outputs[0].name].tolist() == [True, False, True]


def test_without_litert_host_steps_compile_untried(load, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    model = ModelBuilder()
    assert load(model.build(_running_sum(model))).ops[0].result.shape == IMAGE
    assert "were not tried" in caplog.text
