"""What is predicted of a harmed run, worked out by hand, and that a run which departs from it is caught."""

from dataclasses import replace

import numpy as np
import pytest

from cocotb_tests.control_programs import RESULT, SOURCE, make_job, op
from tilewright.golden.machine.fault_outcomes import OVERFLOW, Ending
from tilewright.golden.machine.run import run_golden
from tilewright.sim.plan import Conditions
from tilewright.verification.fuzz.faults.judgement import judge
from tilewright.verification.fuzz.faults.prediction import predict
from tilewright.verification.fuzz.faults.target import Scene, guarded

HALT = op("halt")


def load(**fields):
    return op("load", **{"segment": SOURCE, "offset": 0, "sram": 0, "size": 16} | fields)


def store(**fields):
    return op("store", **{"segment": RESULT, "offset": 0, "sram": 0, "size": 16} | fields)


def word_at(job, segment, offset):
    start = (job.segments[segment].base + offset) // 4 * 4
    return range(start, start + 4)


@pytest.mark.parametrize(
    "segment, offset, ending",
    [
        (0, 4 * 9, Ending("bus_error", 0, 8)),
        (0, 4 * 17, Ending()),
        (SOURCE, 100, Ending("bus_error", 0, 0)),
        (SOURCE, 50, Ending()),
        (RESULT, 15, Ending("bus_error", 0, 8)),
    ],
)
def test_a_bus_error_is_met_only_by_a_word_that_is_used(solo, segment, offset, ending):
    job = make_job(solo, [load(n1=2, offset1=100, signal="store"), store(wait="load"), HALT, HALT])
    assert list(predict(solo, job, word_at(job, segment, offset)).endings) == [ending]


def test_a_program_beyond_the_memory_is_a_bus_error(solo):
    job = make_job(solo, [*[op("sync")] * 20, HALT])
    outcome = run_golden(solo, replace(job, memory=job.memory[:128]))
    assert (outcome.fault, outcome.fault_pc) == ("bus_error", 16)


@pytest.mark.parametrize("ordered, pcs", [(False, {0, 8}), (True, {0})])
def test_either_of_two_bus_errors_may_come_first_unless_they_are_ordered(solo, ordered, pcs):
    program = [load(segment=RESULT, signal="store"), store(offset=16, sram=64, wait="load" * ordered), HALT]
    job = make_job(solo, program)
    assert {
        ending.pc for ending in predict(solo, job, range(job.segments[RESULT].base, 1 << 20)).endings
    } == pcs


def test_either_cores_fault_may_come_first(tiny):
    job = make_job(tiny, [op("spawn", core=1, target="other"), load(size=0), "other", load(segment=9)])
    assert set(predict(tiny, job).endings) == {
        Ending("illegal_instruction", 0, 3),
        Ending("segment_range", 1, 11),
    }


@pytest.mark.parametrize("spare, endings", [(1, {Ending()}), (0, {OVERFLOW})])
def test_an_event_overflows_at_its_width(solo, spare, endings):
    count = (1 << solo.limits.event_bits) - spare
    job = make_job(solo, [op("loop", count=count, end="end"), op("sync", signal="store"), "end", HALT])
    assert set(predict(solo, job).endings) == endings


def test_only_unwritten_and_raced_bytes_are_in_doubt(solo):
    program = [load(size=10, signal="store"), store(wait="load"), store(size=4), op("vfill", d=0, n0=2), HALT]
    assert [int(doubt.sum()) for doubt in predict(solo, make_job(solo, [*program[:3], HALT])).doubts] == [
        0,
        6,
        0,
        0,
    ]
    raced = predict(solo, make_job(solo, program))
    assert [int(doubt.sum()) for doubt in raced.doubts[1:3]] == [8, 2] and list(raced.endings) == [Ending()]


def test_a_fetch_of_unwritten_bytes_ends_the_prediction(solo):
    assert predict(solo, make_job(solo, [op("fetch", rd=1, sram=0), HALT])).endings is None


def test_every_segment_has_guards(solo):
    job = make_job(solo, [HALT])
    moved = guarded(job, job.code, 0)
    edges = sorted(edge for s in moved.segments for edge in (s.base, s.base + s.length))
    assert min(np.diff([0, *edges, len(moved.memory)])[::2]) >= 128
    for old, new in zip(job.segments, moved.segments, strict=True):
        assert np.array_equal(*(j.memory[s.base :][: s.length] for j, s in ((job, old), (moved, new))))


def flipped(outcome, address):
    memory = outcome.memory.copy()
    memory[address] ^= 1
    return replace(outcome, memory=memory)


def with_stores(outcome, change):
    return replace(outcome, trace={**outcome.trace, "store": change(outcome.trace["store"])})


DEPARTURES = {
    "outside its writable": lambda end, base: flipped(end, base - 1),
    "bytes of memory differ": lambda end, base: flipped(end, base + 100),
    "at pc 17": lambda end, base: replace(end, fault_pc=17),
    "sram_range": lambda end, base: replace(end, fault="sram_range"),
    "on core 1": lambda end, base: replace(end, fault_core=1),
    "with a limit of": lambda end, base: replace(end, fault="timeout"),
    "`done` is not set": lambda end, base: replace(end, fault="reset", fault_pc=0),
    "retired 0 instructions, not 1": lambda end, base: with_stores(end, lambda stores: []),
    "cannot reach": lambda end, base: with_stores(end, lambda stores: stores * 2),
    "wrong bytes": lambda end, base: with_stores(end, lambda s: [replace(s[0], data=~s[0].data)]),
    "other addresses": lambda end, base: with_stores(
        end, lambda s: [replace(s[0], addresses=s[0].addresses + 1)]
    ),
}


@pytest.mark.parametrize("problem", DEPARTURES)
def test_a_departure_from_the_prediction_is_a_mismatch(solo, problem):
    job = make_job(solo, [load(signal="store"), store(wait="load"), load(size=0)])
    scene, predicted = Scene(job, Conditions()), predict(solo, job)
    right = replace(run_golden(solo, job), counters={"cycles": 100})
    assert judge(scene, predicted, right) is None
    assert problem in judge(scene, predicted, DEPARTURES[problem](right, job.segments[RESULT].base)).problem
