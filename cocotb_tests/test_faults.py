"""Injected faults on the RTL."""

from collections import Counter

import pytest

from tilewright.sim.session import RESET, Simulation
from tilewright.verification.fuzz.faults.injections import injections_of
from tilewright.verification.fuzz.kinds import make_case


def endings_of(machine, seeds, *, size=None, simulator="verilator"):
    seen = Counter()
    with Simulation(machine, simulator=simulator) as simulation:
        for seed in seeds:
            case = make_case("fault", machine, seed, size=size)
            mismatch, outcome = case.run(simulation)
            assert mismatch is None, f"seed {seed}: {mismatch}"
            seen[outcome.fault if outcome else "X"] += 1
            seen.update(in_doubt=not case.prediction.certain, unpredicted=case.prediction.endings is None)
    print(dict(seen))
    return seen


def test_two_of_each_injection_reach_every_fault(tiny):
    assert endings_of(tiny, range(2 * len(injections_of(tiny)))).keys() >= {*tiny.faults, RESET}


def test_damaged_streams_end_as_predicted_and_write_nothing_else(small_g4):
    injections = injections_of(small_g4)
    seeds = [injections.index("damaged_stream") + turn * len(injections) for turn in range(8)]
    assert endings_of(small_g4, seeds)["bad_stream"], "a bit to spare may flip unnoticed, but not all"


@pytest.mark.full
@pytest.mark.parametrize(
    "name, rounds", [("tiny", 12), ("solo", 6), ("g1", 4), ("g2", 4), ("g2f", 3), ("g3", 3), ("g4", 4)]
)
def test_many_faults(request, name, rounds):
    machine = request.getfixturevalue(name)
    assert endings_of(machine, range(1000, 1000 + rounds * len(injections_of(machine)))).keys() >= {
        *machine.faults,
        RESET,
    }


@pytest.mark.full
def test_under_icarus(solo):
    chosen = ("load_error", "store_error", "reset_pin", "soft_reset", "flip")
    seeds = [injections_of(solo).index(name) for name in chosen]
    assert endings_of(solo, seeds, size=3, simulator="icarus")[RESET]


@pytest.mark.full
@pytest.mark.parametrize("kind", ["network", "pto"])
def test_compiled_code_does_not_depend_on_the_power_up(solo, kind):
    for number in range(3):
        case = make_case(kind, solo, number, size=3)
        for seed in (1, 2):
            with Simulation(solo, seed=seed) as simulation:
                assert case.check(simulation) is None
