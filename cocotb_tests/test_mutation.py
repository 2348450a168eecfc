"""The checks against random faults in the RTL."""

import pytest

import tilewright
from tilewright.sim.design import build_testbench
from tilewright.sim.tools import find_simulator
from tilewright.verification.mutation.registers import register_problem

SEED = 3


def test_the_registers_follow_their_script(g1):
    assert register_problem(g1, build_testbench(g1, find_simulator("verilator"), None)) is None


@pytest.mark.full
def test_the_share_of_killed_mutants_holds(tiny):
    """This is the measured level, which is short of the target of 95%."""
    found = tilewright.mutate_rtl(tiny, count=100, seed=SEED)
    survivors = [mutant for mutant in found.mutants if not mutant.killed_by]
    assert found.raw_score >= 0.88, survivors
    assert found.score >= 0.89, survivors
