"""Operator codes, composites, and files that another compiler has taken."""

import numpy as np
import pytest

import tilewright
from tests.support.tflite_files import composite, joined, packed, unpacked
from tilewright.compiler.frontends.tflite.litert import run_reference
from tilewright.isa.errors import InputError
from tilewright.verification.fuzz.networks.builder import ModelBuilder, random_inputs

ROW, STEPS = (2, 6), {"scale": 0.05, "zero": 3}


def ops(function):
    return [layer.op for layer in function.layers]


@pytest.mark.parametrize("blank", ["deprecatedBuiltinCode", "builtinCode"])
def test_the_operator_code_is_the_larger_of_its_fields(equals_litert, blank):
    model = ModelBuilder()
    x = model.input(ROW)
    file = unpacked(model.build(model.operator("MUL", [x, x], x.like()).tanh().dense(3)))
    for code in file.operatorCodes:
        setattr(code, blank, 0)
    assert ops(equals_litert(packed(file))[0]) == ["MUL", "TANH", "FULLY_CONNECTED"]


def graph(body, *, inputs=1, shape=ROW, seed=0, **steps):
    """A graph from a function of its builder and inputs."""
    model = ModelBuilder(seed)
    results = body(model, *(model.input(shape, **(STEPS | steps)) for _ in range(inputs)))
    return model.build(*(results if isinstance(results, list) else [results]))


def call(model, index, *inputs):
    return composite(model, index, inputs, inputs[0].like())


def dense_block(model, x):
    return x.dense(6).unary("RELU", **STEPS)


def difference(model, a, b):
    return model.operator("SUB", [a, b], a.like())


COMPOSITES = {
    "used_twice": (
        [graph(lambda m, x: call(m, 1, call(m, 1, x))), graph(dense_block)],
        ["FULLY_CONNECTED", "RELU"] * 2,
    ),
    "nested": (
        [
            graph(lambda m, x: call(m, 2, x).tanh()),
            graph(dense_block),
            graph(lambda m, x: call(m, 3, call(m, 1, x), x)),
            graph(difference, inputs=2),
        ],
        ["FULLY_CONNECTED", "RELU", "SUB", "TANH"],
    ),
    "constant_operand": (
        [graph(lambda m, x: call(m, 1, x, m.random_constant(ROW, **STEPS))), graph(difference, inputs=2)],
        ["SUB"],
    ),
    "scales_of_its_own": (
        [graph(lambda m, x: call(m, 1, x).tanh()), graph(lambda m, x: x.tanh(), scale=0.01, zero=-9)],
        ["RESHAPE", "TANH", "RESHAPE", "TANH"],
    ),
    "declared_for_another_batch": (
        [graph(lambda m, x: call(m, 1, x)), graph(dense_block, shape=(1, 6))],
        ["FULLY_CONNECTED", "RELU"],
    ),
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_a_composite_is_its_decomposition(equals_litert, model_path, name):
    graphs, expected = COMPOSITES[name]
    content = joined(*graphs)
    assert ops(equals_litert(content)[0]) == expected
    inputs = random_inputs(content, seed=1)
    tensors, outputs = run_reference(content, inputs, what=name)
    ours = tilewright.run(model_path, inputs=inputs).outputs.values()
    for index, array in zip(outputs, ours, strict=True):
        np.testing.assert_array_equal(array, tensors[index], strict=True)


def test_a_decomposition_may_give_its_input_a_constant_or_one_tensor_twice(model_path):
    """LiteRT leaves some such results of a composite unwritten, so it runs the decomposition alone."""
    body = graph(lambda m, x: [x, y := dense_block(m, x), y, m.random_constant(ROW, **STEPS)])
    model_path.write_bytes(
        joined(graph(lambda m, x: composite(m, 1, [x], [x.like() for _ in range(4)])), body)
    )
    inputs = random_inputs(body)
    tensors, outputs = run_reference(body, inputs, what="the decomposition")
    ours = tilewright.run(model_path, inputs=inputs).outputs.values()
    assert [array.tolist() for array in ours] == [tensors[index].tolist() for index in outputs]


def doubling(levels):
    twice = [graph(lambda m, x, n=n: call(m, n + 1, call(m, n + 1, x))) for n in range(levels)]
    return [*twice, graph(dense_block)]


BAD_COMPOSITES = {
    "contains itself": lambda: [graph(lambda m, x: call(m, 1, x))] * 2,
    "names graph 1 of 1": lambda: [graph(lambda m, x: call(m, 1, x))],
    r"inputs \(i8\), but that graph has \(i8, i8\)": lambda: [
        graph(lambda m, x: call(m, 1, x)),
        graph(difference, inputs=2),
    ],
    "names no decomposition": lambda: [graph(lambda m, x: m.operator("STABLEHLO_COMPOSITE", [x], x.like()))],
    "nested more than": lambda: doubling(40),
    "expand to over": lambda: doubling(30),
}


@pytest.mark.parametrize("message", BAD_COMPOSITES)
def test_a_bad_composite_is_named(load, message):
    with pytest.raises(InputError, match=f"not a valid TFLite model: .*{message}"):
        load(joined(*BAD_COMPOSITES[message]()))


def test_a_model_that_vela_has_compiled_is_named_as_such(load):
    model = ModelBuilder()
    commands, scratch = model.random_constant((40,), "u8"), model.tensor((64,), "u8")
    operands = [commands, scratch, model.input(ROW)]
    with pytest.raises(InputError, match="Vela has already compiled it"):
        load(model.build(model.operator("CUSTOM", operands, model.tensor(ROW), custom_code="ethos-u")))
