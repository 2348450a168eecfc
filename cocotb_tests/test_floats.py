"""The float units against NumPy and ml_dtypes, through the compiler, on the golden model and the RTL."""

import itertools

import numpy as np
import pytest

from tests.support.float_operands import any_bits, assert_primitives_agree, corners, every_value, pairs
from tilewright.isa.dtypes import DTYPES, FLOATS
from tilewright.isa.spec.hardware_contract import ENUMS

FUNCTIONS = ("fsqrt", "frecip", "frsqrt", "fexp", "flog", "ftanh", "ferf")
MODES, INTEGERS = ENUMS["rmode"], ENUMS["dtype"]
FULL = pytest.mark.full

pytestmark = pytest.mark.parametrize("on", ["golden", "verilator"])


def sample(dtype, count):
    rng = np.random.default_rng(0)
    ordinary = (rng.standard_normal(count) * 10.0 ** rng.integers(-1, 4, count)).astype(DTYPES[dtype])
    halves = (rng.integers(-600, 600, count // 8) / 2).astype(DTYPES[dtype])
    return np.concatenate([corners(dtype), any_bits(rng, dtype, count), ordinary, halves])


def functions(builder, x):
    for name, dtype in itertools.product(FUNCTIONS, {x.dtype: 0, "f32": 0}):
        yield builder.elementwise(name, x, dtype=dtype)


def conversions(builder, x):
    for index, mode in enumerate(MODES):
        yield from (builder.elementwise("fcvt", x, dtype=dtype, rmode=mode) for dtype in FLOATS)
        for sat in (False, True):
            yield builder.elementwise("ftoi", x, dtype=INTEGERS[(index + 3 * sat) % 6], rmode=mode, sat=sat)
    yield builder.elementwise("fcvt", x, low=0.0, high=6.0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_one_operand_functions_on_a_sample(tiny, on, dtype):
    assert_primitives_agree(
        tiny, on, [sample(dtype, 300)], lambda builder, x: [*functions(builder, x), *conversions(builder, x)]
    )


@FULL
@pytest.mark.parametrize("build", [functions, conversions])
@pytest.mark.parametrize("dtype", FLOATS)
def test_one_operand_functions_on_every_value(tiny, on, dtype, build):
    assert_primitives_agree(
        tiny, on, [sample(dtype, 20_000) if dtype == "f32" else every_value(dtype)], build
    )


@pytest.mark.parametrize(
    "dtype, count", [("f32", 3000), *(pytest.param(t, 50_000, marks=FULL) for t in FLOATS)]
)
def test_arithmetic_and_comparisons(tiny, on, dtype, count):
    def build(builder, a, b):
        yield from (
            builder.elementwise(f"f{name}", a, b) for name in ("add", "sub", "mul", "div", "max", "min")
        )
        yield from (builder.elementwise("fcmp", a, b, "u8", holds=holds) for holds in (3, 10))

    assert_primitives_agree(tiny, on, pairs(np.random.default_rng(1), dtype, count), build)


def test_integers_round_once_to_each_float(tiny, on):
    rng = np.random.default_rng(2)
    bits = rng.integers(0, 1 << 32, 300) & -1 << rng.integers(0, 26, 300)
    bits = np.concatenate([bits >> rng.integers(0, 12, 300), bits + 1, [0, 1 << 31, (1 << 32) - 1]])

    def build(builder, *inputs):
        for x, dtype, mode in itertools.product(inputs, FLOATS, MODES):
            yield builder.elementwise("itof", x, dtype=dtype, rmode=mode)

    assert_primitives_agree(tiny, on, [bits.astype(np.int32), bits.astype(np.uint32)], build)


def test_folds_round_at_every_step(tiny, on):
    rng = np.random.default_rng(3)

    def build(builder, *inputs):
        for x, name in itertools.product(inputs, ("sum", "prod", "max", "min")):
            geometry = {"window": (2, 3), "stride": (1, 2), "padding": (1, 1, 0, 1)}
            yield builder.emit(f"pool_{name}", (1, 6, 4, 9), x.dtype, {"x": x}, **geometry)

    assert_primitives_agree(tiny, on, [rng.choice(sample(t, 900), (1, 6, 7, 9)) for t in FLOATS], build)


@pytest.mark.parametrize("x_type, w_type", [("f16", "f16"), ("bf16", "bf16"), ("f16", "bf16")])
def test_the_array_rounds_each_product_and_each_sum(tiny, on, x_type, w_type):
    rng = np.random.default_rng(4)
    column, row = (np.concatenate([corners(t), any_bits(rng, t, 60)]) for t in (x_type, w_type))
    x, w = rng.choice(column, (1, 50, 3)), rng.choice(row, (1, 3, 50))

    def build(builder, column, row, x, w):
        yield builder.emit("fmatmul", (1, 160, 160), "f32", {"x": column, "w": row})
        yield from (builder.emit("fmatmul", (1, 50, 50), dtype, {"x": x, "w": w}) for dtype in FLOATS)

    assert_primitives_agree(tiny, on, [column.reshape(1, -1, 1), row.reshape(1, 1, -1), x, w], build)


@pytest.mark.parametrize("channels, groups", [(5, 1), (3, 3), (1100, 1)])
def test_convolutions_keep_their_order_however_they_are_split(tiny, on, channels, groups):
    rng = np.random.default_rng(5)
    x, w = (
        rng.standard_normal(s).astype(np.float16)
        for s in ((1, 3, 4, channels), (2, 3, channels // groups, 6))
    )
    w[0, 0, 0, 0] = np.inf  # It must not meet the padding.

    def build(builder, x, w, bias):
        geometry = {"stride": (1, 2), "dilation": (1, 1), "padding": (1, 1, 0, 1), "groups": groups}
        yield builder.emit(
            "fconv2d", (1, 3, 2, 6), "f32", {"x": x, "w": w, "bias": bias}, low=-2.0, **geometry
        )

    assert_primitives_agree(tiny, on, [x, w, rng.standard_normal(6).astype(np.float32)], build)
