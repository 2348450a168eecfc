"""Products of two run-time operands, and the speed targets of `g3`, on the golden and cycle models."""

import numpy as np
import pytest

from benchmarks.cores import CONVOLUTION_UTILISATION, GEMM_SPEED, GEMM_UTILISATION
from benchmarks.workloads import HAND_WRITTEN_INT32_GEMMS, PTO_GEMM, PTO_GEMM_DIMS, workload_path
from tilewright import api
from tilewright.verification.regress.workloads import REFERENCE_CONVOLUTION

FULL_G1 = pytest.param("g1", marks=pytest.mark.full)


def operands(m, k, n):
    rng = np.random.default_rng(0)
    return [rng.integers(-128, 128, shape, np.int8) for shape in ((m, k), (k, n))]


def product(a, b):
    return (a.astype(float) @ b.astype(float)).astype(np.int32)


@pytest.mark.parametrize("arch", [FULL_G1, pytest.param("g2", marks=pytest.mark.full), "g3"])
def test_the_hand_written_gemm_is_right(arch):
    inputs = operands(512, 512, 512)
    report = api.run(HAND_WRITTEN_INT32_GEMMS[arch], api.load_machine(arch), inputs=inputs)
    np.testing.assert_array_equal(report.outputs["c"], product(*inputs))


@pytest.mark.parametrize("arch", [FULL_G1, "g2", "g3"])
def test_the_compiled_gemm_keeps_up_with_the_hand_written_one(arch):
    machine = api.load_machine(arch)
    compiled = api.run(PTO_GEMM, machine, on="cycle", dims=PTO_GEMM_DIMS)
    by_hand = api.run(HAND_WRITTEN_INT32_GEMMS[arch], machine, on="cycle")
    assert compiled.utilization >= GEMM_UTILISATION
    assert by_hand.cycles / compiled.cycles >= GEMM_SPEED


def test_the_reference_convolution_keeps_g3_busy(g3, tmp_path):
    report = api.run(workload_path(REFERENCE_CONVOLUTION, tmp_path), g3, on="cycle")
    assert report.utilization >= CONVOLUTION_UTILISATION


@pytest.mark.parametrize("arch, shape", [("g2", (101, 512, 112)), ("g3", (301, 512, 352))])
def test_sums_taken_in_halves_are_right_with_ragged_tiles(arch, shape):
    machine, inputs = api.load_machine(arch), operands(*shape)
    program = api.compile(PTO_GEMM, machine, dims=dict(zip("MKN", shape, strict=True)))
    assert api.run(program, machine, on="cycle").counters["vector_busy"] > 0
    np.testing.assert_array_equal(api.run(program, machine, inputs=inputs).outputs["c"], product(*inputs))
