"""The interpreter's element-wise and reducing tile operations, against a statement in exact numbers."""

import re
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from tests.pto import elementwise_reference as reference
from tests.pto.elementwise_cases import FOLDS, GROUPS, RUN_TIME, Use, build, edge_values, make_inputs
from tests.support.pto_checks import interpret
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS
from tilewright.isa.pto.signatures import tile_elementwise, tile_reductions

ROUNDINGS = ("default", "rne", "rtz", "rtm", "rtp", "rna", "rto", "rhb")


def bits(array):
    return array.view(f"u{array.itemsize}")


def numbers(array):
    with np.errstate(invalid="ignore"):
        return array.astype(object) if array.dtype.kind in "iu" else array.astype(np.float64).astype(object)


def each(function, *arrays):
    with np.errstate(all="ignore"):
        return np.frompyfunc(function, len(arrays), 1)(*map(numbers, arrays))


def expected(use, dtype, inputs):
    """The result's element type and bits."""
    name, given, tiles = use.name, use.attributes, [inputs[letter] for letter in use.operands]
    shape, result = inputs["a"].shape, use.dtype or dtype
    if "scalar" in given:
        scalar = RUN_TIME if given["scalar"] == "%n" else given["scalar"]
        scalar = (reference.nearest if dtype in FLOATS else reference.wrap)(dtype, scalar)
        name, tiles = name[:-1], [*tiles, np.array(scalar).astype(DTYPES[dtype])]
    line, suffix = re.fullmatch("T(ROW|COL)?(.*)", name).groups()
    if suffix == "EXPAND":
        return dtype, np.broadcast_to(bits(tiles[0]), shape)
    if name == "TSEL":
        return dtype, np.choose(tiles[0], [bits(tiles[2]), bits(tiles[1])])
    if name in ("TABS", "TNEG") and dtype in FLOATS:
        sign, rest = np.divmod(bits(tiles[0]), 1 << reference.width(dtype) - 1)
        return dtype, rest + ((1 - sign) << reference.width(dtype) - 1) * (name == "TNEG")
    if line and suffix in FOLDS:
        result = use.dtype or ("i32" if "ARG" in name else dtype)
        lines = numbers(tiles[0] if line == "ROW" else tiles[0].T).tolist()
        values = np.expand_dims([reference.fold(suffix, dtype, one) for one in lines], int(line == "ROW"))
    elif name == "TCMP":
        result, values = "pred", each(partial(reference.holds, given["mode"]), *tiles)
    elif name == "TCVT":
        mode = given.get("rmode", "default")
        values = each(lambda a: reference.convert(result, a, mode, given["sat"]), *tiles)
    elif suffix == "EXPANDEXPDIF":
        values = each(
            lambda *pair: reference.apply("TEXP", result, reference.apply("TSUB", result, *pair)), *tiles
        )
    else:
        values = each(partial(reference.apply, "T" + suffix.removeprefix("EXPAND"), dtype), *tiles)
    return result, reference.codes(result, values)


def assert_means(uses, dtype, inputs):
    for use, actual in zip(uses, interpret(build(uses, inputs), *inputs.values()), strict=True):
        result, wanted = expected(use, dtype, inputs)
        assert (actual.dtype, actual.shape) == (DTYPES[result], wanted.shape), use
        np.testing.assert_array_equal(bits(actual), wanted, err_msg=str(use))


def test_the_cases_use_all_68_operations():
    used = {use.name for group in GROUPS.values() for dtype in ("i8", "f16") for use in group(dtype)}
    assert used == {*tile_elementwise.SIGNATURES, *tile_reductions.SIGNATURES}
    assert len(used) == 68


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("group", GROUPS)
def test_each_operation_means_what_its_row_says(group, dtype):
    assert_means(GROUPS[group](dtype), dtype, make_inputs(dtype, (21, 19)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_reductions_of_each_pair_of_edge_cases(dtype):
    pairs = np.stack(np.meshgrid(edge_values(dtype), edge_values(dtype)), -1).reshape(-1, 2)
    assert_means([Use(f"TROW{name}", "a") for name in FOLDS], dtype, {"a": pairs})
    assert_means([Use(f"TCOL{name}", "a") for name in FOLDS], dtype, {"a": pairs[:18, :1].T.copy()})


@pytest.mark.parametrize("dtype", NUMBERS)
def test_conversions_round_exactly_in_every_mode(dtype):
    ties = [(1 << precision) + odd for precision in (8, 11, 24) for odd in (1, 3)]
    sizes = [*ties, (1 << 30) + (1 << 22) + 1, 127, 255, 65504, 65519, 65520, 65536]
    if dtype in FLOATS:
        sizes += [
            0.25,
            0.5,
            0.5 - 2**-25,
            1.5,
            2.5,
            127.5,
            2**-25,
            3 * 2**-25,
            2**-134,
            2.0**31,
            2.0**32 + 512,
        ]
    with np.errstate(over="ignore"):
        chosen = np.array([sign * size for size in sizes for sign in (1, -1)]).astype(DTYPES[dtype])
    a = np.concatenate([chosen, edge_values(dtype), make_inputs(dtype, (1, 12))["a"][0]])
    targets = [target for target in NUMBERS if target != dtype and {dtype, target} - set(INTEGERS)]
    uses = [
        Use("TCVT", "a", {"rmode": mode, "sat": sat}, target)
        for target in targets
        for mode in ROUNDINGS
        for sat in (False, True)
    ]
    assert_means(uses, dtype, {"a": a})


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "exact", "f32_ulps"),
    [("TEXP", np.exp, 1), ("TLOG", np.log, 1), ("TRSQRT", lambda a: a**-0.5, 1.5)],
)
def test_special_functions_keep_their_bounds_against_float64(name, exact, f32_ulps, dtype):
    """On every 16-bit value. Those results are rounded once more, from f32."""
    codes = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16) if dtype == "f32" else np.arange(1 << 16)
    a, info = codes.astype(f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype]), ml_dtypes.finfo(DTYPES[dtype])
    (found,) = interpret(build([Use(name, "a")], {"a": a}), a)
    with np.errstate(all="ignore"):
        found, wanted = found.astype(np.float64), exact(a.astype(np.float64))
    within = (abs(wanted) <= float(info.max)) & (wanted != 0)
    exponents = np.maximum(np.frexp(wanted[within])[1] - 1, info.minexp)
    errors = abs(found[within] - wanted[within]) / 2.0 ** (exponents - info.nmant)
    assert within.sum() > 30_000
    assert errors.max() <= (f32_ulps if dtype == "f32" else 0.5 + f32_ulps * 2.0 ** (info.nmant - 23))


def test_a_fused_multiply_add_rounds_once():
    # The product is a tie, and the addend is too small to show in a double.
    a = np.full((1, 2), 1 + 2**-12, np.float32)
    inputs = {"a": a, "x": np.array([[2**-100, -(2**-100)]], np.float32)}
    (result,) = interpret(build([Use("TFMA", "aax")], inputs), *inputs.values())
    assert result.tolist() == [[1 + 2**-11 + 2**-23, 1 + 2**-11]]


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_scalar_is_rounded_once(dtype):
    scalars = (1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40, (1 << 60) + (1 << 36) + 1, 1e300, float("nan"))
    uses = [Use("TEXPANDS", "", {"scalar": scalar}, dtype) for scalar in scalars]
    assert_means(uses, dtype, {"a": np.zeros((1, 2), DTYPES[dtype])})


def test_logic_on_predicates_stays_within_one_bit():
    inputs = dict(zip("apq", np.array([[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1]], np.uint8), strict=True))
    assert_means([Use("TNOT", "p"), *(Use(name, "pq") for name in ("TAND", "TOR", "TXOR"))], "pred", inputs)
