"""The speed targets and the committed baseline, from the counters of the `g2` RTL."""

import functools

import numpy as np
import pytest

from benchmarks.cycles import regression, verified
from benchmarks.workloads import HAND_WRITTEN_GEMM, workload_path
from tests.support.paths import PTO_EXAMPLES
from tests.support.pto_checks import program
from tilewright import api, load_machine
from tilewright.verification.regress.workloads import GEMM, NETWORKS, OPERATORS, REFERENCE_CONVOLUTION

TARGETS = dict(zip(NETWORKS, (62_000, 24_000, 75_000, 37_000), strict=True))


def long(name):
    return pytest.param(name, marks=pytest.mark.full)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return functools.cache(lambda name: verified(workload_path(name, tmp_path_factory.mktemp("workload"))))


@pytest.mark.parametrize("name", NETWORKS)
def test_networks(models, report, name):
    assert report(name).cycles <= TARGETS[name]
    assert regression(name, report(name).cycles) is None


@pytest.mark.parametrize(
    "name", [long(name) if name == REFERENCE_CONVOLUTION else name for name in OPERATORS]
)
def test_operators(report, name):
    assert regression(name, report(name).cycles) is None
    if name in (REFERENCE_CONVOLUTION, GEMM):
        assert report(name).utilization >= 0.97


@pytest.mark.full
def test_the_compiled_gemm_keeps_up_with_the_hand_written_one(report):
    assert verified(HAND_WRITTEN_GEMM).cycles / report(GEMM).cycles >= 0.98


def test_the_hand_written_gemm_is_right():
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 512, 512), np.int8)
    expected = np.clip((a.astype(float) @ b.astype(float) + 2048) // 4096, -128, 127)
    np.testing.assert_array_equal(api.run(HAND_WRITTEN_GEMM, inputs=[a, b]).outputs["c"], expected)


def cycles_of(source, arch, **options):
    verification = api.verify(source, load_machine(arch), **options)
    assert verification.match
    return verification.report


def test_a_looped_product_runs_near_the_array_s_speed():
    assert cycles_of(PTO_EXAMPLES / "blocked_gemm.pto", "g2").cycles <= 90_000


@pytest.mark.full
@pytest.mark.parametrize(("arch", "least"), [("g2", 0.9), ("g3", 0.75)])
def test_a_large_looped_product(arch, least):
    dims = dict.fromkeys(("M", "N", "K"), 512) | dict.fromkeys(("BM", "BN", "BK"), 128)
    assert cycles_of(PTO_EXAMPLES / "blocked_gemm.pto", arch, dims=dims).utilization >= least


def test_rows_are_taken_by_run_time_indices_at_the_bus_s_rate():
    source = program("%x: tensor<i8[1000, 128]>, %i: tensor<i32[64]>", "%y = take %x, %i\nreturn %y")
    random = np.random.default_rng(0)
    inputs = [random.integers(-128, 128, (1000, 128), np.int8), random.integers(0, 1000, 64, np.int32)]
    assert cycles_of(source, "g2", inputs=inputs).cycles <= 4_000
