"""`Check` on a simulation that is already running."""

import numpy as np

import tilewright
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.verification.compare.check import Check


def test_the_conditions_apply_and_the_cycle_limit_allows_for_them(tiny, add_five):
    program, inputs = tilewright.compile(add_five, tiny), [np.ones((2, 20), np.int8)]
    with Simulation(tiny) as simulation:
        quick, slow, cut = (
            Check(tiny, program, inputs, simulation=simulation, conditions=conditions).compare(None)
            for conditions in (Conditions(), Conditions(latency=6000, stall=0.5), Conditions(cycle_limit=40))
        )
    assert quick.match and slow.match
    assert quick.report.cycles < 1000 and slow.report.cycles > 18_000
    assert cut.report.fault.name == "timeout"
