"""The element-wise and reducing tile operations on the RTL give the interpreter's bits."""

import numpy as np
import pytest

import tilewright
from tests.pto.elementwise_cases import GROUPS, Use, build, make_inputs
from tests.support.pto_checks import assert_compiles_right
from tilewright.isa.pto.ir import INTEGERS

FULL = [("tiny", dtype) for dtype in INTEGERS if dtype != "i8"]
FULL += [("g1", "i32"), ("g1", "u8"), ("g2", "u32"), ("g2", "i16")]


@pytest.mark.parametrize(
    ("machine", "dtype"), [("tiny", "i8"), *(pytest.param(*case, marks=pytest.mark.full) for case in FULL)]
)
def test_every_integer_operation(machine, dtype, request):
    uses, inputs = [use for group in GROUPS.values() for use in group(dtype)], make_inputs(dtype, (13, 17))
    assert_compiles_right(
        build(uses, inputs), request.getfixturevalue(machine), *inputs.values(), on="verilator"
    )


@pytest.mark.full
def test_floats_keep_their_bits(tiny):
    uses = [
        Use("TSEL", "pab"),
        Use("TEXPANDS", "", {"scalar": -0.1}, "f16"),
        Use("TROWEXPAND", "r", dtype="f16"),
    ]
    inputs = make_inputs("f16", (19, 21))
    assert_compiles_right(build(uses, inputs), tiny, *inputs.values(), on="verilator")


@pytest.mark.full
def test_a_zero_divisor_faults(tiny):
    inputs = {"a": np.array([7, 0, 2], np.int8)}
    report = tilewright.run(build([Use("TDIV", "aa")], inputs), tiny, on="verilator", inputs=[inputs["a"]])
    assert "TDIV divides by zero" in str(report.fault)
