"""The integer forms of softmax, layer norm and GELU stay close to the real functions."""

import math

import numpy as np
import pytest

from tests.pto.tensor_cases import Case, combined
from tests.pto.tensor_integer_cases import values
from tests.support.pto_checks import assert_compiles_right, interpret


def hard_rows(rng, dtype, length):
    """Rows that are random, nearly constant, constant, and constant but for one element."""
    rows = values(rng, dtype, (8, length))
    rows[2:4] = 100 + rng.integers(0, 3, (2, length))
    rows[4:] = np.iinfo(rows.dtype).max
    rows[5, 0] -= 1
    rows[6, 0] = rows[7, 1:] = np.iinfo(rows.dtype).min
    return rows


def assert_within(steps, case, real, machine=None):
    source, *inputs = combined([case])
    (actual,) = interpret(source, *inputs)
    info = np.iinfo(actual.dtype)
    assert np.abs(actual - np.clip(real, info.min, info.max)).max() <= steps
    if machine:
        assert_compiles_right(source, machine, *inputs)


@pytest.mark.parametrize("length", [1, 2, 37, 4095])
@pytest.mark.parametrize(("dtype", "to"), [("i8", "i8"), ("u8", "u16")])
def test_softmax_is_within_its_bound(dtype, to, length, tiny):
    x, (low, span) = (
        hard_rows(np.random.default_rng(length), dtype, length),
        {"i8": (-128, 2**8), "u16": (0, 2**16)}[to],
    )
    for step in (1e-6, 0.01, 0.11, 1.0, 15.0, 1e6):
        powers = np.exp(step * (x - x.max(1, keepdims=True).astype(float)))
        real = powers / powers.sum(1, keepdims=True) * span + low
        case = Case(f"%r = softmax %0 {{accum_dtype=i32, scale={step:f}, dtype={to}}}", [x])
        # The sum has 19 fraction bits, and the terms' rounding adds up along a row.
        assert_within(1 + span * length / 2**20, case, real, tiny if step == 0.11 and to == "i8" else None)


@pytest.mark.parametrize("length", [1, 2, 37, 768, 32768])
@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_layer_norm_is_within_one_step(dtype, length, tiny):
    rng = np.random.default_rng(length)
    x, gamma, beta = hard_rows(rng, dtype, length), values(rng, "i8", length), values(rng, "i16", length)
    for step, epsilon in ((0.05, 0), (0.05, 1e-5), (1.0, 1e-12), (0.001, 0.004)):
        real = step * (x - x.mean(1, keepdims=True))
        normal = real / np.sqrt(np.maximum(real.var(1, keepdims=True) + epsilon, 1e-300))
        given = f"accum_dtype=i32, scale={step}, epsilon={epsilon:.12f}, out_scale=0.02, out_zero=11"
        assert_within(1, Case(f"%r = layer_norm %0 {{{given}}}", [x]), normal / 0.02 + 11)
        text = f"%r = layer_norm %0, %1, %2 {{{given}, gamma_scale=0.01, beta_scale=0.0001}}"
        machine = tiny if epsilon == 0 and dtype == "i8" and length < 1000 else None
        real = (normal * gamma * 0.01 + beta * 0.0001) / 0.02 + 11
        assert_within(1, Case(text, [x, gamma, beta]), real, machine)


@pytest.mark.parametrize(("dtype", "to", "out_scale"), [("int8", "i8", 0.02), ("uint8", "i16", 0.0003)])
def test_gelu_is_within_half_a_step(dtype, to, out_scale, tiny):
    x = np.arange(256).astype(dtype)
    real = np.array([v * (1 + math.erf(v / 2**0.5)) / 2 for v in 0.04 * (x.astype(int) - 60)])
    text = f"%r = gelu %0 {{scale=0.04, zero=60, out_scale={out_scale}, out_zero=-5, dtype={to}}}"
    assert_within(0.5, Case(text, [x]), real / out_scale - 5, tiny)
