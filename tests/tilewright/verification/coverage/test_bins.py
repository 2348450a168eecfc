"""Bins from the specification, and what counts for them."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.paths import OVERLAYS
from tilewright.golden.machine.run import run_golden
from tilewright.isa.binary.encoding import Instruction, Patch
from tilewright.isa.spec.loader import load_machine
from tilewright.sim.trace import TimedRetired
from tilewright.verification.coverage.bins import Bin, fault_bin, instruction_bin, model_of, pair_bin
from tilewright.verification.coverage.directed import Director
from tilewright.verification.coverage.jobs import make_job
from tilewright.verification.coverage.sampling import sample


def extreme(name):
    return Bin("field extremes", name)


def job_of(machine, *program):
    return make_job(machine, np.random.default_rng(0), program)


def hits(machine, job):
    return sample(model_of(machine), job, run_golden(machine, job))


@pytest.mark.parametrize(
    "name",
    [
        "fetch sram=32764 (max in use)",  # Four bytes before the end of 32 KiB.
        "conv table=32512 (max in use)",
        "conv table=4194303 (max)",  # Without `has_table`, any address is legal.
        "conv out_w=256 (max)",  # The accumulator's rows.
        "conv n=4 (max)",
        "dwconv skip=2 (max)",  # It is below `run`, which is at most 3.
        "load sram1=32767 (max in use)",
        "vadd d1=32766 (max in use)",  # One byte is left for the operands.
        "any fold n0=16384 (max)",
        "vadd imm=-2147483648 (min)",
    ],
)
def test_an_extreme_is_the_largest_value_that_fits(solo, name):
    assert extreme(name) in model_of(solo).bins


def test_a_machine_has_no_bins_for_what_it_lacks(solo):
    bins = model_of(solo).bins
    assert {b.name for b in bins if b.group == "faults"} == set(solo.faults)
    assert sum(b.group == "unit pairs" for b in bins) == 6
    assert not [b for b in bins if b.name.startswith(("fconv", "spawn", "bus_contention"))]


def test_an_overlay_adds_its_bins_and_directed_tests_hit_them(solo):
    machine = load_machine("g1", settings=solo.arch.settings, spec=OVERLAYS / "prelu.yaml")
    added = set(model_of(machine).bins) - set(model_of(solo).bins)
    assert {instruction_bin("vprelu"), extreme("vprelu up_shift=62 (max)")} <= added
    tests = Director(model_of(machine), 0).closing(added, long=False)
    assert added <= set().union(*(hits(machine, test.job) for test in tests))


def test_a_field_counts_as_patched_and_only_if_it_runs(solo):
    field = solo.instructions["vfill"].fields["imm"]
    fill = Instruction("vfill", {"d": 0, "n0": 1, "imm": field.high}, patches=(Patch(1, field.at, 32),))
    one, skipped = Instruction("add", {"rd": 1, "ra": 0, "imm": 1}), Instruction("sync")
    hit = hits(solo, job_of(solo, one, Instruction("branch", {"target": 6}), skipped, fill))
    assert extreme("vfill imm=-2147483648 (min)") in hit
    assert not hit & {extreme("vfill imm=2147483647 (max)"), instruction_bin("sync")}


def test_a_stride_is_in_use_only_if_it_is_stepped(solo):
    def hit(rows):
        return hits(solo, job_of(solo, Instruction("vfill", {"d": 0, "n0": 1, "d1": 32767, "n1": rows})))

    assert extreme("vfill d1=32767 (max in use)") in hit(2) - hit(1)


def test_a_run_that_faults_counts_for_its_fault_alone(solo):
    job = job_of(solo, Instruction("sync"), Instruction("fetch", {"rd": 1, "sram": 32765}))
    assert hits(solo, job) == {fault_bin("sram_range")}


@pytest.mark.parametrize("first, together", [(20, True), (21, False)])
def test_units_are_a_pair_only_if_their_work_overlaps(solo, first, together):
    def work(*cycles):
        return [TimedRetired(0, np.zeros(0), np.zeros(0), cycles[-1], np.array(cycles, np.uint32))]

    job = job_of(solo)
    outcome = run_golden(solo, job)
    outcome = replace(outcome, trace={**outcome.trace, "load": work(10, 20), "vector": work(first, 30)})
    assert (pair_bin("load", "vector") in sample(model_of(solo), job, outcome)) == together
