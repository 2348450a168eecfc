"""The back end on the golden model, against the PTO interpreter."""

import numpy as np
import pytest

from tests.compiler.checks import assert_compiles_right, instructions
from tests.support.random_primitives import random_function, random_machine
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import compile_function
from tilewright.isa.binary.program import Layer
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import dense_strides
from tilewright.isa.pto.printer import print_module
from tilewright.isa.pto.unparser import unparse
from tilewright.verification.fuzz.networks.builder import random_array

LAYERS = [Layer("only", "test")]
DRAIN = {"multiplier": 1, "shift": 14, "rounding": "up", "zero": 0, "low": -128, "high": 127}


@pytest.mark.parametrize(
    "seed", [*range(60), *(pytest.param(s, marks=pytest.mark.full) for s in range(60, 300))]
)
def test_random_programs_on_random_machines(seed):
    rng = np.random.default_rng(seed)
    function, machine = random_function(rng), random_machine(rng)
    assert_compiles_right(
        function, machine, Options.without(n for n in Options.names() if rng.random() < 0.15)
    )


def test_a_sum_larger_than_the_scratchpad_is_split(tiny):
    builder = Builder()
    operands = {"x": builder.input((1, 3, 40_000), "i8"), "w": builder.input((1, 40_000, 5), "i8")}
    result = builder.emit("qmatmul", (1, 3, 5), "i8", operands, x_zero=0, w_zero=0, **DRAIN)
    program = assert_compiles_right(builder.finish([result], layers=LAYERS), tiny)
    assert any(instruction.fields.get("finish") == 0 for instruction in instructions(tiny, program))


def test_more_tensors_than_segments(tiny):
    builder = Builder()
    outputs = [
        builder.elementwise("add", builder.input((5, 7), "i8"), k) for k in range(tiny.limits.segments)
    ]
    assert_compiles_right(builder.finish(outputs, layers=LAYERS), tiny)


def test_outputs_that_are_inputs_constants_and_reshapes_of_each_other(tiny):
    builder = Builder()
    x, constant = builder.input((4, 6), "i8"), builder.constant(np.arange(5, dtype=np.int64))
    y = builder.elementwise("add", x, 1)
    reshapes = [builder.reshape(value, shape) for value in (x, y) for shape in ((24,), (2, 12))]
    assert_compiles_right(builder.finish([x, constant, *reshapes], layers=LAYERS), tiny)


def test_the_tile_level_prints(tiny):
    builder = Builder()
    b = builder.constant(random_array(np.random.default_rng(0), (1, 3), "i16"))
    total = builder.elementwise("add", builder.input((2, 3), "i16"), b)
    module = unparse(compile_function(builder.finish([total], layers=LAYERS), tiny).tile)
    assert print_module(module).splitlines()[3:] == [
        '  layer {name="only", op="test", macs=0}',
        "  %add_3 = segment : segment<i16[2, 3]>",
        "  %t = TLOAD %input_2 {offset=0, strides=[3, 1]} : tile<i16[2, 3]>",
        "  %t.2 = TLOAD %constant_1 {offset=0, strides=[3, 1]} : tile<i16[1, 3]>",
        "  %t.3 = TADD %t, %t.2 {broadcast=true} : tile<i16[2, 3]>",
        "  TSTORE %t.3, %add_3 {offset=0, strides=[3, 1]}",
        "  return %add_3",
        "}",
    ]


@pytest.mark.parametrize("fill, channels, folds", [(7, 3, True), (0, 3, False), (7, 4, False)])
def test_a_convolution_takes_in_padding_that_is_its_zero_point(tiny, fill, channels, folds):
    builder, padded = Builder(), (2, 8, 7, channels)
    placement = {"offsets": ((2 * 7 + 1) * channels,), "strides": (dense_strides(padded),), "fill": fill}
    x = builder.emit("assemble", padded, "i8", {"x0": builder.input((2, 5, 6, 3), "i8")}, **placement)
    operands = {"x": x, "w": builder.input((3, 3, channels, 4), "i8")}
    geometry = {"stride": (1, 1), "dilation": (1, 1), "padding": (0, 1, 0, 0), "groups": 1}
    y = builder.emit(
        "qconv2d", (2, 6, 6, 4), "i8", operands, x_zero=7, w_zero=0, **geometry, **DRAIN | {"shift": 9}
    )
    program = assert_compiles_right(builder.finish([y], layers=LAYERS), tiny)
    assert any(instruction.name == "vfill" for instruction in instructions(tiny, program)) != folds
