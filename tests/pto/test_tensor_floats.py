"""The float forms of the tensor operations: their order of summing, their edges, and their host steps."""

import math

import numpy as np
import pytest

from tests.pto.tensor_cases import Case, combined, over_windows
from tests.support.pto_checks import assert_compiles_right, interpret, notes
from tilewright.isa.dtypes import DTYPES

F32, NAN, INF = np.float32, math.nan, math.inf


def result(text, *inputs):
    return interpret(*combined([Case(f"%r = {text}", list(inputs))]))[0]


def assert_same_bits(actual, expected, dtype):
    assert actual.dtype == DTYPES[dtype]
    assert actual.tobytes() == np.array(expected, F32).astype(DTYPES[dtype]).tobytes(), (actual, expected)


def in_order(terms):
    total = F32(0)
    for term in terms:
        total = F32(total + F32(term))
    return total


def normals(seed, dtype, *shapes):
    rng = np.random.default_rng(seed)
    return [
        (rng.normal(size=shape) * 4 ** rng.uniform(-2, 1, shape)).astype(DTYPES[dtype]) for shape in shapes
    ]


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
class TestEachType:
    def test_arithmetic_rounds_once(self, dtype):
        a, b = normals(0, dtype, (9, 7), 7)
        for name, function in (("add", np.add), ("sub", np.subtract), ("mul", np.multiply)):
            assert_same_bits(result(f"{name} %0, %1", a, b), function(a, b), dtype)
            assert_same_bits(result(f"{name} %0 {{scalar=0.1}}", a), function(a, a.dtype.type(0.1)), dtype)
        assert_same_bits(result("scale %0 {factor=0.375}", a), a.astype(float) * 0.375, dtype)

    def test_nan_and_signed_zero(self, dtype):
        a = np.array([-NAN, 1, -NAN, 0.0, -0.0, INF], DTYPES[dtype])
        b = np.array([2, NAN, NAN, -0.0, 0.0, -INF], DTYPES[dtype])
        assert_same_bits(result("max %0, %1", a, b), [2, 1, NAN, 0.0, 0.0, INF], dtype)
        assert_same_bits(result("min %0, %1", a, b), [2, 1, NAN, -0.0, -0.0, -INF], dtype)
        assert_same_bits(result("add %0, %1", a, b), [NAN, NAN, NAN, 0.0, 0.0, NAN], dtype)
        assert_same_bits(result("relu %0", b), [2, NAN, NAN, 0.0, 0.0, 0.0], dtype)
        assert_same_bits(result("reduce_max %0 {axes=[0]}", np.stack([a, b])), [2, 1, NAN, 0, 0, INF], dtype)
        assert_same_bits(result("gelu %0", np.array([-INF, INF, NAN], a.dtype)), [-0.0, INF, NAN], dtype)

    def test_products_and_sums_go_in_order(self, dtype):
        a, b = normals(1, dtype, (2, 3, 40), (1, 40, 4))
        wanted = [[[in_order(F32(row) * F32(column)) for column in b[0].T] for row in one] for one in a]
        assert_same_bits(result("batch_matmul %0, %1 {accum_dtype=f32}", a, b), wanted, "f32")
        assert_same_bits(result("matmul %0, %1 {accum_dtype=f32}", a[0], b[0]), wanted[0], "f32")
        columns = [[in_order(column) for column in a[:, row].T] for row in range(3)]
        sums = [in_order(in_order(row[lane::8]) for lane in range(8)) for row in columns]
        assert_same_bits(result("reduce_sum %0 {axes=[0, 2], accum_dtype=f32}", a), sums, "f32")

    def test_windows_go_in_order(self, dtype):
        x, w = normals(2, dtype, (1, 5, 6, 4), (3, 2, 2, 2))
        bias, geometry = F32([0.3, -7]), "stride=[2, 1], padding=[1, 1, 2, 0]"

        def over(fold):
            return over_windows(F32(x), (3, 2), (2, 1), (1, 1, 2, 0), (1, 1), fold)

        def convolved(window):
            terms = [
                [p[2 * o + c] * F32(w[tap][c, o]) for tap, p in window.items() for c in (0, 1)]
                for o in (0, 1)
            ]
            return F32(list(map(in_order, terms))) + bias

        actual = result(f"conv2d %0, %1, %2 {{accum_dtype=f32, groups=2, {geometry}}}", x, w, bias)
        assert_same_bits(actual, over(convolved), "f32")
        means = over(lambda window: in_order(window.values()) / F32(len(window)))
        assert_same_bits(
            result(f"avg_pool %0 {{accum_dtype=f32, window=[3, 2], {geometry}}}", x), means, dtype
        )
        largest = over(lambda window: np.max(list(window.values()), 0))
        assert_same_bits(result(f"max_pool %0 {{window=[3, 2], {geometry}}}", x), largest, dtype)

    def test_long_sums_go_in_pieces(self, dtype):
        (x,) = normals(5, dtype, (300, 2))
        sums = [in_order(in_order(column[at : at + 128]) for at in (0, 128, 256)) for column in x.T]
        assert_same_bits(result("reduce_sum %0 {axes=[0], accum_dtype=f32}", x), sums, "f32")

    def test_products_and_sums_are_near_the_real_ones(self, dtype):
        a, b = normals(7, dtype, (3, 200), (200, 4))
        terms = a.astype(float)[:, :, None] * b.astype(float)
        for text, real in (("matmul %0, %1 {", terms), ("reduce_sum %0 {axes=[1], ", a.astype(float))):
            error = result(text + "accum_dtype=f32}", a, b) - real.sum(1)
            assert (np.abs(error) <= 200 * 2**-24 * np.abs(real).sum(1)).all()

    def test_functions_are_near_the_real_ones(self, dtype):
        a, b = (np.abs(x) for x in normals(6, dtype, 200, 200))
        real, error = a.astype(float), {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-20}[dtype]
        for text, wanted in {
            "div %0, %1": real / b.astype(float),
            "exp %0": np.exp(real),
            "log %0": np.log(real),
            "sqrt %0": real**0.5,
            "rsqrt %0": real**-0.5,
            "recip %0": 1 / real,
            "tanh %0": np.tanh(real),
            "erf %0": np.vectorize(math.erf)(real),
            "scale %0 {factor=3, over_sqrt=7}": real * 3 / 7**0.5,
        }.items():
            np.testing.assert_allclose(result(text, a, b).astype(float), wanted, rtol=error, err_msg=text)

    def test_softmax_layer_norm_and_gelu(self, dtype):
        x, gamma, beta = normals(3, dtype, (6, 19), 19, 19)
        real, error = x.astype(float), {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-19}[dtype]
        normal = (real - real.mean(1, keepdims=True)) / np.sqrt(real.var(1, keepdims=True) + 0.01)
        for actual, wanted in (
            (result("softmax %0 {accum_dtype=f32, axis=0}", x), np.exp(real) / np.exp(real).sum(0)),
            (
                result("layer_norm %0, %1, %2 {accum_dtype=f32, epsilon=0.01}", x, gamma, beta),
                normal * gamma.astype(float) + beta.astype(float),
            ),
            (result("gelu %0", x), real * (1 + np.vectorize(math.erf)(real / 2**0.5)) / 2),
        ):
            assert actual.dtype == x.dtype
            np.testing.assert_allclose(actual.astype(float), wanted, rtol=error, atol=1e-6)


def test_casts_round_and_saturate():
    x = F32([2.5, -2.5, 3.5, -0.7, 300, NAN])
    assert result("cast %0 {dtype=i8}", x).tolist() == [2, -2, 3, 0, 44, 0]
    assert result("cast %0 {dtype=i8, rmode=rne, sat=true}", x).tolist() == [2, -2, 4, -1, 127, 0]
    assert result("cast %0 {dtype=f16}", np.int32([2049, 2051, 70000])).tolist() == [2048, 2052, INF]
    assert result("cast %0 {dtype=f16, rmode=rtp, sat=true}", np.int32([2049, 70000])).tolist() == [
        2050,
        65504,
    ]


def test_without_floats_arithmetic_runs_on_the_host_and_moves_on_the_machine(g1):
    x, w = normals(4, "bf16", (1, 3, 4, 5), (2, 2, 3, 2))
    text = """%c = conv2d %0, %1 {accum_dtype=f32}
        %p = avg_pool %c {window=[2, 2], accum_dtype=f32}
        %t = transpose %p {order=[0, 2, 3, 1]}
        %n = layer_norm %t {accum_dtype=f32}
        %s = softmax %n {accum_dtype=f32}
        %m = reduce_max %s {axes=[2]}
        %r = cast %m {dtype=f16}"""
    source, *inputs = combined([Case(text, [x, w], layout="nchw")])
    assert_compiles_right(source, g1, *inputs, host=True)
    taken = {note.op: note.text.split(",")[0] for note in notes(source, g1) if note.kind == "lowering"}
    assert taken.pop("transpose") == "direct"
    assert list(taken.values()) == ["host"] * 6
    assert sum("g2f" in note.text for note in notes(source, g1)) == 6
