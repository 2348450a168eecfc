"""Random programs on the whole accelerator, with every unit at work at once."""

import numpy as np
import pytest

from tilewright.golden.machine import run_golden
from tilewright.random_programs import random_job
from tilewright.sim.runner import run_rtl


def assert_rtl_equals_golden(machine, job, **options):
    golden, rtl = run_golden(machine, job), run_rtl(machine, job, **options)
    assert golden.fault is None
    assert rtl.fault is None
    for unit, expected in golden.trace.items():
        for want, got in zip(expected, rtl.trace[unit], strict=True):
            assert got.pc == want.pc
            np.testing.assert_array_equal(got.addresses, want.addresses, f"{unit} at pc {want.pc}")
            np.testing.assert_array_equal(got.data, want.data, f"{unit} at pc {want.pc}")
    np.testing.assert_array_equal(rtl.memory, golden.memory)


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(s, marks=pytest.mark.full) for s in range(2, 12))]
)
@pytest.mark.parametrize("name", ["tiny", "g1", "g2"])
def test_under_verilator(request, name, seed):
    machine = request.getfixturevalue(name)
    assert_rtl_equals_golden(machine, random_job(machine, seed, length=400))


def test_under_icarus(tiny):
    assert_rtl_equals_golden(tiny, random_job(tiny, 100, length=20), simulator="icarus")
