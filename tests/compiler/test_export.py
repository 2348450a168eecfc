"""What `--emit tensor` and `--emit tile` print is a program that gives the same outputs."""

import numpy as np
import pytest

import tilewright
from tests.pto.samples import CONTROL, operation_examples
from tests.support.operator_cases import OPERATOR_CASES
from tests.support.paths import DIGITS, PTO_EXAMPLES
from tests.support.pto_checks import assert_gives, interpret, program, reread
from tests.support.random_primitives import random_function, random_machine
from tests.support.tiers import sampled
from tilewright.cli.stages import compile_to_stage
from tilewright.compiler.pipeline import compile_function
from tilewright.golden.pto import interpreter
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.errors import SourceError
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.printer import print_module
from tilewright.isa.pto.unparser import unparse
from tilewright.runtime.tensors import resolve_inputs
from tilewright.verification.fuzz.networks.builder import random_array
from tilewright.verification.fuzz.networks.recipe import random_model

LEVELS = ("tensor", "tile")


def assert_round_trips(path, machine, other, **dims):
    """Gives the texts. Each is compiled again, for the `other` machine."""
    texts = []
    for level in LEVELS:
        compiled, text, _ = compile_to_stage(
            path, machine, level, dims=dims, allow_host=True, disable=(), with_notes=False
        )
        inputs = list(resolve_inputs(compiled.inputs, None, 1))
        expected = tilewright.run(compiled, machine, on="golden", inputs=inputs or None).outputs
        assert_gives(reread(text), other, inputs, expected)
        texts.append(text)
    return texts


def saved(folder, model):
    (folder / "model.tflite").write_bytes(model)
    return folder / "model.tflite"


@pytest.mark.parametrize("name", sampled(OPERATOR_CASES, 6))
def test_operators(name, tiny, g2, tmp_path):
    assert_round_trips(saved(tmp_path, OPERATOR_CASES[name]()), tiny, g2)


@pytest.mark.parametrize("seed", sampled(range(40), 5))
def test_random_models(seed, tiny, g1, tmp_path):
    assert_round_trips(
        saved(tmp_path, random_model(seed, dtype="i16" if seed % 8 == 1 else "i8", state=False)), g1, tiny
    )


@pytest.mark.parametrize("seed", sampled(range(24), 8))
def test_random_primitives_that_must_be_split(seed, g2):
    rng = np.random.default_rng(seed)
    function, machine = random_function(rng), random_machine(rng)
    inputs = [random_array(rng, value.shape, value.dtype) for value in function.inputs]
    values = interpreter.interpret(function, inputs)
    compilation = compile_function(function, machine)
    for module in (unparse(compilation.tensor), unparse(compilation.tile)):
        source = reread(print_module(module))
        for on in ("pto", "golden"):
            outputs = tilewright.run(source, g2, on=on, inputs=inputs).outputs.values()
            for actual, value in zip(outputs, function.outputs, strict=True):
                np.testing.assert_array_equal(actual, values[value.name], strict=True)


def test_the_demo_model(g1, g2):
    assert_round_trips(DIGITS, g2, g1)


@pytest.mark.full
@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"])
def test_mlperf_tiny(name, models, g1, g2):
    assert_round_trips(models / f"{name}.tflite", g1, g2)


@pytest.mark.parametrize("name, dims", [("add", {"M": 37, "N": 21}), ("gemm", {"M": 70, "K": 150, "N": 33})])
def test_examples(name, dims, tiny, g2):
    assert_round_trips(PTO_EXAMPLES / f"{name}.pto", tiny, g2, **dims)


def legal_data(rng, port):
    """Indices that differ within each column, and no divisor of 0."""
    least, beyond = (0, 2) if port.dtype == "pred" else (1, 4)
    data = np.indices(port.shape)[0] if "idx" in port.label else rng.integers(least, beyond, port.shape)
    return data.astype(DTYPES[port.dtype])


@pytest.mark.parametrize("index", sampled(range(len(operation_examples())), 12))
def test_what_each_operation_is_lowered_to(index, tiny):
    source = tilewright.PtoProgram(parse(operation_examples()[index]))
    inputs = [legal_data(np.random.default_rng(index), port) for port in source.bind().inputs]
    compilation = source.bind().compilation(tiny)
    expected = tilewright.run(source, on="pto", inputs=inputs or None).outputs
    for module in (unparse(compilation.tensor), unparse(compilation.tile)):
        assert_gives(reread(print_module(module)), tiny, inputs, expected)


def test_control_and_a_host_step(tiny, g1, g2, tmp_path):
    (tmp_path / "control.pto").write_text(CONTROL)
    for text in assert_round_trips(tmp_path / "control.pto", g1, g2):
        for part in (
            "if %n",
            "} else {",
            "scope=global",
            "bitcast=true",
            "kind=pto",
            "align=64",
        ):
            assert part in text
        for n in (0, 5, 10, 255):
            inputs = list(resolve_inputs(reread(text).bind().inputs, None, n))
            inputs[1][0] = n
            original = tilewright.run(tmp_path / "control.pto", on="pto", inputs=inputs)
            assert_gives(reread(text), tiny, inputs, original.outputs)


def test_a_check_still_fails(tiny):
    source = program(
        "%k: tensor<i32[1]>", '%n = element %k\nshape_check {that=%n < 4, message="big"}\nreturn %n'
    )
    compilation = source.bind().compilation(tiny)
    for module in (unparse(compilation.tensor), unparse(compilation.tile)):
        again = reread(print_module(module))
        assert interpret(again, np.array([3], np.int32))[0] == 3
        with pytest.raises(SourceError, match=r"test\.pto:4:.*big"):
            interpret(again, np.array([4], np.int32))
