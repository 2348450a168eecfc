"""Programs on which the compiler and the interpreter once differed."""

import numpy as np
import pytest

from tests.support.pto_checks import assert_compiles_right, program
from tilewright.runtime.backends import GoldenFirst
from tilewright.runtime.steps import execute
from tilewright.verification.compare.layers import compare_layers


@pytest.mark.parametrize("low, high", [(2.5, 0.75), (0.0, -0.0)])
@pytest.mark.parametrize("operation", ["fcvt %a", "fmatmul %a, %one"])
def test_of_crossed_float_bounds_the_upper_one_wins(tiny, operation, low, high):
    body = f"%one = constant {{values=1}} : tensor<f16[1, 1]>\n%r = {operation} {{low={low}, high={high}}}"
    source = program("%a: tensor<f16[4, 1]>", body + " : tensor<f32[4, 1]>\nreturn %r")
    report = assert_compiles_right(source, tiny, np.float16([[-3], [0], [1], [9]]))
    assert report.outputs["r"].tobytes() == np.float32([high] * 4).tobytes()


@pytest.mark.parametrize("given, wanted", [("u16", "i16"), ("i32", "f32"), ("bf16", "f16")])
def test_reinterpret_needs_no_floats(g1, given, wanted):
    source = program(f"%a: tensor<{given}[7]>", f"%r = reinterpret %a : tensor<{wanted}[7]>\nreturn %r")
    assert assert_compiles_right(source, g1).host_ops == []


def test_a_constant_output_is_compared_with_the_interpreter(g1):
    variant = program("", "%c = constant {values=[1, 2]} : tensor<i32[2]>\nreturn %c").bind()
    compiled = variant.program(g1)
    golden = execute(g1, compiled, [], GoldenFirst(g1, trace=True))
    right = variant.reference([])
    assert compare_layers(g1, compiled, golden, right) == (1, None)
    assert compare_layers(g1, compiled, golden, {key: value + 1 for key, value in right.items()})[1]
