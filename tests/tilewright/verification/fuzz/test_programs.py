"""Random programs are legal, free of races, and reach what they are meant to."""

import os
import subprocess
import sys
from collections import defaultdict
from itertools import islice

import numpy as np
import pytest

import tilewright
from tests.support.paths import OVERLAYS
from tilewright.golden.machine.memory import window
from tilewright.golden.machine.races import RaceError
from tilewright.golden.machine.run import GoldenRun, run_golden
from tilewright.isa.asm.assembler import assemble
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS
from tilewright.machines.sampling import random_machine
from tilewright.runtime.layout import lay_out
from tilewright.verification.fuzz.kinds import make_case


def issued_by(machine, job):
    """Each instruction with the loops open around it. It fails on a fault, a race, or an undefined byte."""
    run, written = (
        GoldenRun(machine, job, False),
        defaultdict(lambda: np.zeros(machine.arch.sram_bytes, bool)),
    )

    def retire(issued, *_):
        for place in sorted(issued.places.values(), key=lambda place: place.writes):
            if place.space == "sram":
                cells = window(written[issued.core], place)
                assert place.writes or cells.all(), f"pc {issued.pc} reads bytes that nothing wrote"
                cells[...] = True

    run.on_retire = retire
    registers = 1 + machine.limits.scalar_registers
    return [(issued, (len(run.current.sequencer.state) - registers) // 3) for issued in run.steps()]


@pytest.fixture(scope="module")
def runs(tiny):
    jobs = [make_case("program", tiny, seed).job for seed in range(80)]
    return [(job, issued_by(tiny, job)) for job in jobs]


@pytest.fixture(scope="module")
def issued(runs):
    return [each for _, run in runs for each, _ in run]


def test_every_instruction_runs(tiny, issued):
    assert {each.spec.name for each in issued} == set(tiny.instructions)


def test_control_reaches_its_limits(tiny, runs, issued):
    assert max(depth for _, run in runs for _, depth in run) == tiny.limits.loop_depth
    assert max(len(each.instruction.patches) for each in issued) == tiny.header["patches"].high
    waits = {(producer, each.spec.unit) for each in issued for producer in each.instruction.wait}
    assert len(waits) == len(tiny.units) ** 2
    assert {each.core for each in issued if each.spec.unit == "matrix"} == {0, 1}
    sums = [each.instruction.fields for each in issued if each.spec.action in MATRIX_ACTIONS]
    assert len({(fields["start"], fields["finish"]) for fields in sums}) == 6


def test_accesses_reach_everywhere(tiny, runs, issued):
    places = [place for each in issued for place in each.places.values()]
    sram, external = ([place for place in places if place.space == s] for s in ("sram", "external"))
    assert (min(p.base for p in sram), max(p.end for p in sram)) == (0, tiny.arch.sram_bytes)
    assert {p.base // tiny.arch.bank_bytes for p in sram if p.writes} == set(range(tiny.arch.banks))
    assert {p.writes for p in external if p.base // 4096 != (p.base + p.size - 1) // 4096} == {True, False}
    assert max(p.base for p in external) > 1 << 19
    loads = [each.instruction.fields for each in issued if each.spec.action == "load"]
    assert {fields["segment"] for fields in loads} == set(range(tiny.limits.segments))
    assert max(fields["offset2"] for fields in loads) == (1 << 32) - 1
    assert {segment.base % 8 for job, _ in runs for segment in job.segments} == set(range(8))


@pytest.mark.parametrize("overlay, name", [("absdiff", "vabsdiff"), ("prelu", "vprelu")])
def test_an_overlays_instruction_needs_no_code(overlay, name):
    machine = tilewright.load_machine("g1", spec=OVERLAYS / f"{overlay}.yaml")
    jobs = (make_case("program", machine, seed).job for seed in range(30))
    assert any(each.spec.name == name for job in jobs for each, _ in issued_by(machine, job))


@pytest.mark.parametrize("seed", range(4))
def test_the_assembly_does_what_the_job_does(tiny, seed, tmp_path):
    case = make_case("program", tiny, seed)
    files = case.files()
    (tmp_path / "inputs.npz").write_bytes(files["inputs.npz"])
    (kernel,) = assemble(tiny, files["case.s"].decode()).steps
    job = lay_out(tiny, kernel, dict(np.load(tmp_path / "inputs.npz")))
    assert [len(job.code), len(job.memory)] == [len(case.job.code), len(case.job.memory)]
    ours, theirs = (run_golden(tiny, each).trace for each in (case.job, job))
    for queue in ours:
        for first, second in zip(ours[queue], theirs[queue], strict=True):
            np.testing.assert_array_equal(first.addresses, second.addresses)


def test_a_sketch_stays_free_of_races_without_any_of_its_statements(tiny):
    """Only sums that have lost their start are not."""
    for candidate in islice(make_case("program", tiny, 1).smaller(), 25):
        try:
            issued_by(tiny, candidate.job)
        except RaceError as error:
            assert "continues sums" in str(error)


def test_a_case_is_the_same_in_another_process(g1):
    code = (
        "import sys, tilewright; from tilewright.verification.fuzz.kinds import make_case;"
        "sys.stdout.buffer.write(make_case('program', tilewright.load_machine('g1'), 5, size=60).job.memory)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    made = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, env=environment)
    assert made.stdout == make_case("program", g1, 5, size=60).job.memory.tobytes()


@pytest.mark.parametrize("seed", range(6))
def test_any_machine_gets_legal_programs(seed, tmp_path):
    machine, _ = random_machine(seed, tmp_path)
    for number in range(3):
        assert issued_by(machine, make_case("program", machine, 10 * seed + number).job)
