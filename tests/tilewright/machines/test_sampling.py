"""Random machines of any size, on the golden and cycle models."""

import numpy as np
import pytest

import tilewright
from tests.compiler.checks import assert_compiles_right as assert_function_right
from tests.support.every_unit import every_unit
from tests.support.pto_checks import assert_compiles_right
from tests.support.random_primitives import random_function
from tilewright.isa.spec.sizes import KEYS, legal_values
from tilewright.machines.sampling import random_machine, random_sizes
from tilewright.verification.fuzz.kernels.addressing import addressing_source
from tilewright.verification.fuzz.networks.recipe import random_model

FULL = pytest.mark.full
CORNERS = [
    "array.rows=64 array.cols=64 sram.kib=32 sram.banks=32 bus.bits=32 cores=8 vector.lanes=64",
    "array.rows=4 array.cols=4 sram.kib=4096 sram.banks=2 bus.bits=512 cores=7 depthwise.taps=1",
    "array.rows=5 array.cols=63 sram.kib=32 sram.banks=2 cores=3 vector.lanes=1 depthwise.taps=5",
]


def assert_runs(source, machine, **options):
    assert_compiles_right(source, machine, host=True, **options)
    report = tilewright.run(source, machine, on="cycle", **options)
    assert report.fault is None and report.utilization <= 1
    if machine.arch.cores > 1:
        alone = tilewright.run(source, machine, on="cycle", disable=["sharding"], **options)
        assert report.cycles <= 1.1 * alone.cycles


def test_sizes_are_seeded_and_reach_both_ends_of_every_range():
    drawn = [random_sizes(seed) for seed in range(200)]
    assert drawn[7] == random_sizes(7) != drawn[8]
    for key in KEYS:
        legal = legal_values(key, {"array.rows": 64, "array.cols": 64})
        assert {legal[0], legal[-1]} <= {sizes[key] for sizes in drawn}


def test_macs_are_bounded():
    for seed in range(200):
        sizes = random_sizes(seed, 1024, 256)
        assert sizes["array.rows"] * sizes["array.cols"] * sizes["cores"] <= (256 if sizes["float"] else 1024)
    with pytest.raises(tilewright.InputError, match="the smallest has 16"):
        random_sizes(0, 15)


def test_the_file_extends_a_generation(tmp_path):
    machine, path = random_machine(3, tmp_path)
    assert "extends: g2" in path.read_text()
    assert (machine.arch.name, machine.arch.cols) == ("random3", random_sizes(3)["array.cols"])


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=FULL) for seed in range(4, 20))])
def test_small_programs(seed, tmp_path):
    machine, _ = random_machine(seed, tmp_path)
    (model := tmp_path / "model.tflite").write_bytes(random_model(seed))
    assert_runs(model, machine)
    assert_runs(
        every_unit(machine, 1 + seed) if seed % 2 else addressing_source(machine, seed).variant, machine
    )
    assert_function_right(random_function(np.random.default_rng(seed)), machine)


@pytest.mark.parametrize("corner", [CORNERS[0], pytest.param(CORNERS[1], marks=FULL), CORNERS[2]])
def test_corners(corner):
    machine = tilewright.load_machine("g2f", settings=corner.split())
    assert_runs(every_unit(machine, 12), machine)


@FULL
@pytest.mark.parametrize("corner", CORNERS)
def test_float_loops_in_corners(corner):
    assert_runs("examples/pto/attention.pto", tilewright.load_machine("g2f", settings=corner.split()))


@FULL
def test_a_model_that_is_bound_by_the_bus_is_not_slowed_by_sharding(models):
    settings = "array.rows=64 array.cols=61 sram.kib=512 sram.banks=32 bus.bits=32 cores=4 vector.lanes=4"
    machine = tilewright.load_machine(settings=[*settings.split(), "drain.lanes=32", "depthwise.taps=1"])
    assert_runs(models / "vww_96_int8.tflite", machine)
