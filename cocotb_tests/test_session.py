"""Many runs in one simulator process."""

import pytest

from cocotb_tests.control_programs import assert_same
from tilewright.golden.machine.run import run_golden
from tilewright.sim.plan import Conditions
from tilewright.sim.session import RESET, Simulation
from tilewright.verification.fuzz.programs.straight_line import random_job


@pytest.mark.parametrize(
    "conditions, fault",
    [
        (Conditions(latency=3, stall=0.4), None),
        (Conditions(stuck=range(100, 900)), None),
        (Conditions(cycle_limit=500, stuck=range(100, 900)), "timeout"),
        (Conditions(failing=range(64, 1 << 20)), "bus_error"),
        (Conditions(reset_at=300), RESET),
        (Conditions(abandon_at=300), RESET),
        (Conditions(reset_at=1 << 24, abandon_at=1 << 24), None),
    ],
)
def test_a_run_leaves_nothing_to_the_next(tiny, conditions, fault):
    first, second = (random_job(tiny, seed, length=8) for seed in (1, 2))
    with Simulation(tiny) as simulation:
        before = simulation.run(second)
        assert simulation.run(first, conditions).fault == fault
        after = simulation.run(second)
    assert_same(after, run_golden(tiny, second))
    assert after.counters == before.counters
