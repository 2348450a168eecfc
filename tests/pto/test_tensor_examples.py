"""`add.pto` and `gemm.pto` work for any sizes, and the product keeps the array busy."""

import numpy as np
import pytest

import tilewright
from tests.pto.tensor_integer_cases import values
from tests.support.paths import PTO_EXAMPLES

SMALL = [(1, 1, 1), (37, 131, 17), (5003, 1, 2), (2, 20011, 1), (1, 2, 5003)]
HUGE = [(200003, 1, 1), (3, 200003, 1), (1, 1, 200003)]


@pytest.mark.parametrize(("m", "k", "n"), [*SMALL, *(pytest.param(*s, marks=pytest.mark.full) for s in HUGE)])
def test_any_sizes(m, k, n, g1):
    rng = np.random.default_rng(m)
    a, b = values(rng, "i8", (m, k)), values(rng, "i8", (k, n))
    (product,) = tilewright.run(PTO_EXAMPLES / "gemm.pto", g1, on="golden", inputs=[a, b]).outputs.values()
    np.testing.assert_array_equal(product, a.astype(np.int32) @ b, strict=True)
    a, b = values(rng, "i32", (2, m, n))
    (total,) = tilewright.run(PTO_EXAMPLES / "add.pto", g1, on="golden", inputs=[a, b]).outputs.values()
    np.testing.assert_array_equal(total, a + b, strict=True)


@pytest.mark.parametrize("generation", ["g1", "g2"])
def test_gemm_reaches_its_utilisation_on_the_cycle_model(generation, request):
    machine, dims = request.getfixturevalue(generation), dict.fromkeys("MKN", 512)
    report = tilewright.run(PTO_EXAMPLES / "gemm.pto", machine, on="cycle", dims=dims)
    assert report.macs == 512**3
    assert report.utilization >= 0.97
