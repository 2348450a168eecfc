"""The float forms of the families MM and IRR, in exact fractions or an element at a time."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from tests.pto.tile_sheet import ROUND, Sheet, table, wrapped
from tilewright.isa.dtypes import DTYPES

NAN, INF = math.nan, math.inf


def floats(values, dtype):
    return np.array(values, np.float64).astype(DTYPES[dtype])


@pytest.mark.parametrize(
    ("left", "right"), [("f32", "f32"), ("f16", "bf16"), ("bf16", "f32"), ("f16", "f16")]
)
def test_products_are_rounded_one_by_one_and_added_in_order(tiny, left, right):
    sheet = Sheet()

    def spread(dtype, *shape):
        return floats(sheet.rng.normal(size=shape) * 2.0 ** sheet.rng.integers(-9, 9, shape), dtype)

    def total(start, row, column):
        for x, y in zip(row, column, strict=True):
            start = np.float32(float(start) + float(np.float32(float(x) * float(y))))
        return start

    b, bias = spread(right, 19, 5), spread("f32", 1, 5)
    for (stem, rows), mx in product(
        (("TMATMUL", 3), ("TGEMV", 1)), ["", "_MX"][: 1 + ("f32" not in (left, right))]
    ):
        a, c = spread(left, rows, 19), spread("f32", rows, 5)
        both = f"{sheet.tile(a)}, {sheet.tile(b)}"
        plain = np.float32([[total(0, row, column) for column in b.T] for row in a])
        onto = np.float32([[total(c[m, n], a[m], b[:, n]) for n in range(5)] for m in range(rows)])
        sheet.expect(f"{stem}{mx} {both}", plain)
        sheet.expect(f"{stem}{mx}_BIAS {both}, {sheet.tile(bias)}", plain + bias)
        sheet.expect(f"{stem}{mx}_ACC {sheet.tile(c)}, {both}", onto)
    sheet.check(tiny)


def test_special_sums_and_their_post_process(tiny):
    sheet = Sheet()
    both = f"{sheet.tile(np.float32([[1]]))}, {sheet.tile(np.float32([[5, -5, 1e9, -INF, -NAN, -0.0]]))}"
    sheet.expect(f"TGEMV {both}", np.float32([[5, -5, 1e9, -INF, NAN, 0]]))
    sheet.expect(f"TGEMV {both} {{dtype=f16, rmode=rtz}}", np.float16([[5, -5, INF, -INF, NAN, 0]]))
    sheet.expect(
        f"TGEMV {both} {{dtype=f16, sat=true, slope=0.5}}", np.float16([[5, -2.5, 65504, -65504, NAN, 0]])
    )
    sheet.expect(
        f"TGEMV {both} {{dtype=i8, scale=0.5, offset=1, sat=true}}", np.int8([[3, -1, 127, -128, 1, 1]])
    )
    whole = f"{sheet.tile(np.int8([[1]]))}, {sheet.tile(np.int16([[2049, -2049, 1]]))}"
    sheet.expect(f"TGEMV {whole} {{dtype=f16, rmode=rtp}}", np.float16([[2050, -2048, 1]]))
    # A tenth becomes 1638 / 2**14.
    sheet.expect(
        f"TGEMV {sheet.tile(np.int8([[5]]))}, {sheet.tile(np.int16([[32767]]))} {{dtype=i16, scale=0.1}}",
        np.int16([[16380]]),
    )
    sheet.check(tiny)


@pytest.mark.parametrize("mode", ROUND)
def test_quantisation_rounds_once(tiny, mode):
    sheet = Sheet()
    a = np.float32([[*np.arange(-9, 9) / 2, 1e-30, -1e-30, 1e30, -3e38, 300.7, -777.3, NAN, INF, -INF]])
    tile = sheet.tile(a)
    for (dtype, zero), m, sat in product((("i8", -3), ("u8", 129)), (1.0, float(np.float32(0.3))), (0, 1)):
        low, high = int(np.iinfo(DTYPES[dtype]).min), int(np.iinfo(DTYPES[dtype]).max)
        exact = [ROUND[mode](Fraction(x) * Fraction(m) + zero) for x in a[0, :-3].tolist()]
        wanted = [min(max(x, low), high) if sat else x for x in exact] + [0, high, low]
        given = f"multiplier={m}, zero={zero}, rmode={mode}, sat={sat}"
        sheet.expect(f"TQUANT {tile} {{{given}}} : tile<{dtype}{list(a.shape)}>", wrapped([wanted], dtype))
    m = float(np.float32(0.3))

    def dequantised(row, column):
        exact = (16 * row + column - 100) * Fraction(m)
        unit = Fraction(2) ** (math.frexp(exact)[1] - 24)
        return float(ROUND[mode](exact / unit) * unit)

    every = sheet.tile(np.arange(256, dtype=np.uint8).reshape(16, 16))
    sheet.expect(
        f"TDEQUANT {every} {{multiplier=0.3, zero=100, rmode={mode}}}", np.float32(table(16, 16, dequantised))
    )
    sheet.check(tiny)


def in_order(values, down):
    keys = [(1, 0) if math.isnan(x) else (0, -x if down else x) for x in map(float, values)]
    return sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_sorts_are_stable_and_put_nans_last(tiny, dtype):
    sheet = Sheet()
    a = floats(sheet.rng.choice([0.0, -0.0, NAN, -NAN, INF, -INF, 1.5, -2], (2, 37)), dtype)
    tile = sheet.tile(a)
    for down, (width, given) in product((0, 1), ((32, ""), (5, ", width=5"), (1, ", width=1"))):
        order = [[i for at in range(0, 37, width) for i in in_order(row[at : at + width], down)] for row in a]
        values = [[a[r, c - c % width + order[r][c]] for c in range(37)] for r in range(2)]
        sheet.expect(f"TSORT {tile} {{down={down}{given}}}", np.array(values), np.uint32(order))
    for down in (0, 1) if dtype != "bf16" else ():
        rows = [row[in_order(row, down)] for row in (a[0], a[1, :11])]
        both = np.concatenate(rows)
        use = f"TMRGSORT {sheet.tile(rows[0][None])}, {sheet.tile(rows[1][None])} {{down={down}}}"
        sheet.expect(use, both[in_order(both, down)][None])
    sheet.check(tiny)


def test_a_partial_operation_copies_what_only_one_side_has(tiny):
    sheet = Sheet()
    both = f"{sheet.tile(np.float16([[NAN, -0.0, 3]]))}, {sheet.tile(np.float16([[2, 0, -1, -NAN]]))}"
    wanted = {"ADD": [NAN, 0, 2], "MUL": [NAN, -0.0, -3], "MAX": [2, 0, 3], "MIN": [2, -0.0, -1]}
    for name, shared in wanted.items():
        sheet.expect(f"TPART{name} {both}", np.float16([[*shared, -NAN]]))
    sheet.check(tiny)
