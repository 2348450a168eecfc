"""The integer tensor operations, against Python's integers and on the golden model."""

import numpy as np
import pytest

from tests.pto.tensor_cases import combined, force_lowering
from tests.pto.tensor_integer_cases import INTEGERS, elementwise_cases, summing_cases, values
from tests.support.pto_checks import assert_compiles_right, interpret, program

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in (1, 2))]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_interpreter_follows_each_definition(dtype):
    rng = np.random.default_rng(INTEGERS.index(dtype))
    cases = [case for _ in range(3) for case in elementwise_cases(rng, dtype) + summing_cases(rng, dtype)]
    cases = [case for case in cases if case.expected]
    for case, actual in zip(cases, interpret(*combined(cases)), strict=True):
        np.testing.assert_array_equal(actual, case.expected(), case.text, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_operations_with_one_lowering_compile(dtype, seed, tiny, g1, g2):
    source, *inputs = combined(elementwise_cases(np.random.default_rng([seed, INTEGERS.index(dtype)]), dtype))
    assert_compiles_right(source, (tiny, g1, g2)[seed], *inputs)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["direct", "library", "loops"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_every_lowering_gives_the_same_bits(dtype, kind, seed, monkeypatch, tiny, g1, g2):
    force_lowering(monkeypatch, kind)
    rng, machine = np.random.default_rng([seed, INTEGERS.index(dtype), len(kind)]), (tiny, g1, g2)[seed]
    source, *inputs = combined(summing_cases(rng, dtype))
    assert_compiles_right(source, machine, *inputs)
    notes = source.bind().compilation(machine).notes
    assert any(note.kind == "lowering" and note.text.startswith(kind) for note in notes)


def test_blocked_channels_go_through_a_convolution_and_a_pool(tiny):
    rng = np.random.default_rng(0)
    x, w = values(rng, "i8", (1, 35, 4, 6)), values(rng, "i8", (1, 1, 35, 9))
    source = program(
        "%x: tensor<i8[1, 35, 4, 6], layout=nc1hwc0>, %w: tensor<i8[1, 1, 35, 9]>",
        "%y = conv2d %x, %w {accum_dtype=i32}\n%p = max_pool %y {window=[2, 2]}\n"
        "%q = layout_transform %p {layout=nhwc}\nreturn %p, %q",
    )
    stored = np.pad(x, ((0, 0), (0, 29), (0, 0), (0, 0))).reshape(1, 2, 32, 4, 6).transpose(0, 1, 3, 4, 2)
    blocked, plain = assert_compiles_right(source, tiny, stored.copy(), w).outputs.values()
    wanted = np.einsum("nchw,co->nhwo", x.astype(int), w[0, 0]).reshape(1, 2, 2, 3, 2, 9).max((2, 4))
    np.testing.assert_array_equal(plain, wanted)
    np.testing.assert_array_equal(blocked[:, 0], wanted[..., :8])
    np.testing.assert_array_equal(blocked[:, 1], np.pad(wanted[..., 8:], ((0, 0),) * 3 + ((0, 7),)))
