"""On a machine with floats, every float tensor operation gives the interpreter's bits without the host."""

import numpy as np
import pytest

from tests.pto.tensor_cases import combined
from tests.pto.tensor_float_cases import elementwise_cases, fold_cases, product_cases
from tests.support.pto_checks import assert_compiles_right
from tilewright.isa.dtypes import FLOATS


@pytest.mark.parametrize("cases", [elementwise_cases, fold_cases, product_cases])
@pytest.mark.parametrize("dtype", ["f16", pytest.param("bf16", marks=pytest.mark.full), "f32"])
def test_the_machine_gives_the_interpreters_bits(cases, dtype, tiny):
    source, *inputs = combined(list(cases(np.random.default_rng(1), dtype)))
    assert_compiles_right(source, tiny, *inputs)


@pytest.mark.full
@pytest.mark.parametrize("cases", [elementwise_cases, fold_cases, product_cases])
@pytest.mark.parametrize("dtype", FLOATS)
def test_so_does_a_larger_machine(cases, dtype, g2f):
    source, *inputs = combined(list(cases(np.random.default_rng(2), dtype)))
    assert_compiles_right(source, g2f, *inputs)
