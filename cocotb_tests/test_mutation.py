"""The checks against random faults in the RTL."""

import pytest

import tilewright
from tilewright.mutation.registers import register_problem
from tilewright.sim.design import build_testbench
from tilewright.sim.tools import find_simulator

SEED = 1


def test_the_registers_follow_their_script(solo):
    assert register_problem(solo, build_testbench(solo, find_simulator("verilator"), None)) is None


@pytest.mark.full
def test_at_least_95_in_100_mutants_are_killed(tiny):
    found = tilewright.mutate_rtl(tiny, count=100, seed=SEED)
    assert found.score >= 0.95, [mutant for mutant in found.mutants if not mutant.killed_by]
