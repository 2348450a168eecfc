"""Random PTO programs and networks: their reference, the golden model and the RTL agree at every layer."""

import pytest

from tilewright.sim.session import Simulation
from tilewright.verification.fuzz.kinds import make_case

GENERATIONS = ("g1", "g2", "g2f", "g3")


def assert_all_match(kind, machine, seeds):
    with Simulation(machine) as simulation:
        found = {seed: make_case(kind, machine, seed).check(simulation) for seed in seeds}
    assert {seed: str(mismatch) for seed, mismatch in found.items() if mismatch} == {}


@pytest.mark.parametrize("kind", ["pto", "network"])
@pytest.mark.parametrize("name, first", [("tiny", 1000), ("g2", 1006), ("small_g4", 1012)])
def test_a_slice(request, kind, name, first):
    assert_all_match(kind, request.getfixturevalue(name), range(first, first + 6))


@pytest.mark.full
@pytest.mark.parametrize("kind", ["pto", "network"])
@pytest.mark.parametrize("name", ["small_g4", "g4"])
def test_the_features_of_g4(request, kind, name):
    assert_all_match(kind, request.getfixturevalue(name), range(100))


@pytest.mark.full
@pytest.mark.parametrize("kind, count", [("pto", 200), ("network", 500)])
@pytest.mark.parametrize("name", GENERATIONS)
def test_every_generation(request, kind, count, name):
    assert_all_match(kind, request.getfixturevalue(name), range(GENERATIONS.index(name), count, 4))
