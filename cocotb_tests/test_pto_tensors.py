"""The integer tensor operations, and the GEMM target, on the RTL."""

import numpy as np
import pytest

import tilewright
from tests.pto.tensor_cases import combined, force_lowering
from tests.pto.tensor_integer_cases import INTEGERS, elementwise_cases, summing_cases, values
from tests.support.paths import PTO_EXAMPLES
from tests.support.pto_checks import assert_compiles_right

GEMM = PTO_EXAMPLES / "gemm.pto"


def test_every_operation(tiny):
    rng = np.random.default_rng(0)
    source, *inputs = combined(elementwise_cases(rng, "i8") + summing_cases(rng, "i8"))
    assert_compiles_right(source, tiny, *inputs, on="verilator")


@pytest.mark.full
def test_every_type(g2):
    rng = np.random.default_rng(1)
    source, *inputs = combined([case for dtype in INTEGERS for case in elementwise_cases(rng, dtype)])
    assert_compiles_right(source, g2, *inputs, on="verilator")


@pytest.mark.full
@pytest.mark.parametrize("kind", ["direct", "library", "loops"])
def test_every_lowering(kind, g1, monkeypatch):
    force_lowering(monkeypatch, kind)
    rng = np.random.default_rng(len(kind))
    source, *inputs = combined([case for dtype in INTEGERS for case in summing_cases(rng, dtype)])
    assert_compiles_right(source, g1, *inputs, on="verilator")


@pytest.mark.full
@pytest.mark.parametrize("generation", ["g1", "g2"])
def test_gemm_reaches_its_utilisation(generation, request):
    a, b = values(np.random.default_rng(2), "i8", (2, 512, 512))
    report = tilewright.run(GEMM, request.getfixturevalue(generation), on="verilator", inputs=[a, b])
    (product,) = report.outputs.values()
    np.testing.assert_array_equal(product, (a.astype(float) @ b).astype(np.int32), strict=True)
    assert 512**3 / (report.counters["cycles"] * report.machine_macs) >= 0.97
