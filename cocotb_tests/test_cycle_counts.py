"""The speed targets and the committed baseline, from the counters of the `g2` RTL."""

import functools

import numpy as np
import pytest

from benchmarks.cycles import regression, verified
from benchmarks.workloads import HAND_WRITTEN_GEMM, workload_path
from tilewright import api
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
