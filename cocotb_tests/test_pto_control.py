"""PTO's loops, choices and checks on the RTL."""

import numpy as np
import pytest

import tilewright
from tests.support.pto_checks import program
from tilewright.verification.fuzz.kernels.addressing import addressing_source

MACHINES = ("tiny", "g1", "g2")


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 30))]
)
def test_a_random_program(request, seed):
    machine = request.getfixturevalue(MACHINES[seed % 3])
    source = addressing_source(machine, seed).variant
    result = tilewright.verify(source, machine, seed=seed, waveform=False)
    assert result.match and not result.report.fault, result.mismatch
    assert result.oracle == "PTO interpreter" and result.tensors_compared >= 4
    modelled = tilewright.run(source, machine, on="cycle", seed=seed)
    assert modelled.cycles == pytest.approx(result.report.cycles, rel=0.05)


def test_a_check_that_fails_within_loops_names_its_line(tiny):
    body = "loop %i = 0 to 3 {\nloop %j = 0 to 3 {\n%k = element %a {at=[%i + %j]}\n"
    body += "%t = read %a {at=[%k]} : tensor<i8[1]>\nwrite %t, %c {at=[%j]}\n}\n}"
    source = program("%a: tensor<i8[5]>, %c: out segment<i8[3]>", body)
    fault = tilewright.run(source, tiny, on="verilator", inputs=np.int8([0, 4, 2, 5, 1])).fault
    assert fault.name == "check_failed" and fault.doc.startswith("test.pto:6:6: read leaves axis 0")
