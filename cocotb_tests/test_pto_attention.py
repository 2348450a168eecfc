"""Attention and the other float tensor operations on the RTL."""

import numpy as np
import pytest

import tilewright
from tests.pto.tensor_cases import combined
from tests.pto.tensor_float_cases import elementwise_cases, fold_cases, product_cases
from tests.support.paths import PTO_EXAMPLES
from tests.support.pto_checks import assert_compiles_right


def test_the_example_over_two_blocks_of_keys(tiny):
    inputs = list(np.random.default_rng(0).normal(size=(3, 130, 3)).astype(np.float16))
    assert_compiles_right(PTO_EXAMPLES / "attention.pto", tiny, *inputs, on="verilator")


@pytest.mark.full
def test_the_example_verifies(tiny):
    assert tilewright.verify(PTO_EXAMPLES / "attention.pto", tiny, dims={"S": 21, "D": 10}).match


@pytest.mark.full
@pytest.mark.parametrize(
    ("cases", "dtype"), [(elementwise_cases, "bf16"), (fold_cases, "f16"), (product_cases, "f16")]
)
def test_the_other_operations(cases, dtype, tiny):
    source, *inputs = combined(list(cases(np.random.default_rng(3), dtype)))
    assert_compiles_right(source, tiny, *inputs, on="verilator")
