"""Blockwise attention: its bits on each machine, its error, its masks and its traffic."""

import runpy

import numpy as np
import pytest

import tilewright
from benchmarks.attention import memory_needs
from tests.pto.tensor_cases import Case, combined
from tests.support.paths import PTO_EXAMPLES
from tests.support.pto_checks import assert_compiles_right, interpret, notes, program, refusal
from tilewright.isa.dtypes import DTYPES

EXAMPLE = tilewright.PtoProgram.read(PTO_EXAMPLES / "attention.pto")
UNFUSED = tilewright.PtoProgram.read(PTO_EXAMPLES / "attention_unfused.pto")
#: Of the largest value's size.
ERRORS = {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-19}


def normals(dtype, *shapes):
    rng = np.random.default_rng(len(shapes))
    return [rng.normal(size=shape).astype(DTYPES[dtype]) for shape in shapes]


def assert_accurate(actual, dtype, q, k, v, mask=0, scale=None):
    q, k, v, mask = (np.asarray(x, float) for x in (q, k, v, mask))
    scores = q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5) + mask
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    wanted = powers / powers.sum(-1, keepdims=True) @ v
    assert actual.dtype == DTYPES[dtype]
    np.testing.assert_allclose(actual.astype(float), wanted, rtol=0, atol=ERRORS[dtype] * np.abs(v).max())


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (37, 19), (131, 5), *(pytest.param(s, marks=pytest.mark.full) for s in ((400, 24), (5, 700)))],
)
def test_the_example_at_any_size_on_any_machine(shape, tiny, g2f):
    inputs = normals("f16", shape, shape, shape)
    for machine in (tiny, g2f):
        (actual,) = assert_compiles_right(EXAMPLE, machine, *inputs).outputs.values()
    assert_accurate(actual, "f16", *inputs)


def test_the_python_twin_and_the_unfused_program(g2f):
    inputs = normals("f16", *[(21, 10)] * 3)
    twin = runpy.run_path(str(PTO_EXAMPLES / "kernels.py"))["attention"]
    np.testing.assert_array_equal(twin(*inputs, machine=g2f), interpret(EXAMPLE, *inputs)[0], strict=True)
    assert_accurate(*assert_compiles_right(UNFUSED, g2f, *inputs).outputs.values(), "f16", *inputs)


@pytest.mark.parametrize(
    ("dtype", "mask_shape", "scale"),
    [("f16", (2, 1, 1, 390), 1), ("bf16", (3, 390), 0.25), ("f32", (390,), -0.5)],
)
def test_batches_and_whole_blocks_of_masked_keys(dtype, mask_shape, scale, tiny):
    q, k, v, mask = normals(dtype, (2, 2, 3, 4), (2, 1, 390, 4), (390, 5), mask_shape)
    mask[..., :130] = mask[..., 256:384] = -np.inf
    text = f"%r = attention %0, %1, %2, %3 {{accum_dtype=f32, scale={scale}}}"
    source, *inputs = combined([Case(text, [q, k, v, mask])])
    (actual,) = assert_compiles_right(source, tiny, *inputs).outputs.values()
    assert_accurate(actual, dtype, *inputs, scale)


def test_heads_are_read_through_their_transposes(g2f):
    (x,) = normals("f16", (40, 3, 8))
    text = "%h = transpose %0 {order=[1, 0, 2]}\n%r = attention %h, %h, %h {accum_dtype=f32}"
    source, _ = combined([Case(text, [x])])
    (actual,) = assert_compiles_right(source, g2f, x).outputs.values()
    assert_accurate(actual, "f16", *[x.swapaxes(0, 1)] * 3)


def test_scores_beyond_the_range_of_f16(tiny):
    q, k, v = normals("f16", *[(9, 4)] * 3)
    (actual,) = assert_compiles_right(EXAMPLE, tiny, 900 * q, 900 * k, v).outputs.values()
    assert_accurate(actual, "f16", 900 * q, 900 * k, v)


def test_without_floats_it_goes_to_the_host(g2):
    assert_compiles_right(EXAMPLE, g2, *normals("f16", *[(5, 3)] * 3), host=True)
    assert any(note.text.startswith("host") and "g2f" in note.text for note in notes(EXAMPLE, g2))


@pytest.mark.parametrize(
    ("types", "problem"),
    [
        (["i8[4, 3]"] * 3, "takes f16"),
        (["f16[4, 3]", "bf16[4, 3]", "f16[4, 3]"], "same dtype"),
        (["f16[3]", "f16[4, 3]", "f16[4, 3]"], "needs matrices"),
        (["f16[4, 3]", "f16[3, 4]", "f16[4, 3]"], "SxD, TxD and TxE"),
        (["f16[2, 4, 3]", "f16[3, 4, 3]", "f16[4, 3]"], "has a batch of"),
        (["f16[4, 3]"] * 3 + ["f32[2, 4]"], "4x4 scores"),
    ],
)
def test_refusals(types, problem):
    names = [f"%{index}" for index in range(len(types))]
    parameters = ", ".join(f"{name}: tensor<{kind}>" for name, kind in zip(names, types, strict=True))
    body = f"%r = attention {', '.join(names)} {{accum_dtype=f32}}\nreturn %r"
    assert problem in str(refusal(program(parameters, body)))


def test_keys_and_values_are_loaded_once_on_the_cycle_model(g2f):
    report = tilewright.run(EXAMPLE, g2f, on="cycle", dims={"S": 512, "D": 64})
    assert report.counters["store_bytes"] == 64 * 1024
    assert report.counters["load_bytes"] <= 256 * 1024


@pytest.mark.full
def test_it_beats_the_unfused_program_on_the_cycle_model(g2f):
    fused, unfused = (
        tilewright.run(p, g2f, on="cycle", dims={"S": 512, "D": 64}) for p in (EXAMPLE, UNFUSED)
    )
    assert fused.cycles < unfused.cycles


def test_ten_times_the_length_needs_no_more_sram_and_stores_no_scores(g2f):
    (short, _), (long, scratch) = (memory_needs(g2f, length) for length in (512, 5120))
    assert long <= short
    # The transposed keys, and nothing else.
    assert scratch == 5120 * 64 * 2
