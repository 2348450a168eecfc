"""Control flow, patches, events and faults on the RTL, against the golden model."""

from dataclasses import replace

import numpy as np
import pytest
import yaml

from cocotb_tests.control_programs import (
    DATA_BYTES,
    RESULT,
    SOURCE,
    assert_same,
    link,
    make_job,
    op,
    patch,
    random_copies,
)
from conftest import TINY_SETTINGS
from tilewright.golden.machine.run import run_golden
from tilewright.isa.binary.encoding import Patch
from tilewright.isa.execution import Segment
from tilewright.isa.spec.loader import DEFAULT_SPEC, load_machine
from tilewright.sim.runner import run_rtl

HALT = op("halt")
MARK = op("load.sync")
WORK = op("load", segment=SOURCE, offset=1, sram=64, size=300)


def check(machine, program, fault=None, **options):
    job = make_job(machine, program)
    expected = run_golden(machine, job)
    assert expected.fault == fault
    actual = run_rtl(machine, job, cycle_limit=200_000, **options)
    assert_same(actual, expected)
    return actual


def show(machine, register):
    """Loads that bring all 32 bits of a register into the trace, a byte to each address."""
    at = machine.instructions["load"].fields["sram"].at
    # A patch that starts below the field shifts the register right; the rest lands in an unused stride.
    return [
        op(
            "load",
            segment=SOURCE,
            offset=0,
            sram=0,
            size=1,
            patches=[Patch(register, at - shift, shift + 8)],
        )
        for shift in (0, 8, 16, 24)
    ]


def test_scalar_instructions_wrap_at_32_bits_and_r0_stays_zero(tiny):
    program = [
        op("add", rd=0, ra=0, imm=99),
        op("add", rd=1, ra=0, imm=2**31 - 1),
        op("add", rd=2, ra=1, imm=0x1234),
        op("sub", rd=3, ra=2, patches=[patch(tiny, "sub", "imm", 1)]),
        op("min", rd=4, ra=2, imm=5),
        op("min", rd=5, ra=1, imm=-77),
        op("and", rd=15, ra=5, imm=0x0FF00FF0),
    ]
    check(tiny, [*program, *(i for r in (0, 1, 2, 3, 4, 5, 9, 15) for i in show(tiny, r)), HALT])


@pytest.mark.parametrize("stall", [0, 0.5])
def test_loops_nest_share_ends_and_skip(tiny, stall):
    program = [
        op("loop", count=2, end="outer"),
        MARK,
        op("loop", count=0, end="skipped"),
        MARK,
        "skipped",
        op("loop", count=2**32 - 1, end="empty"),
        "empty",
        op("add", rd=1, ra=1, imm=1),
        op("loop", count=1, end="outer", patches=[patch(tiny, "loop", "count", 1)]),
        op("loop", count=1, end="outer"),
        op("loop", count=2, end="outer"),
        op("add", rd=2, ra=2, imm=1),
        op("branch", condition=0, ra=2, imm=3, target="outer"),
        op("load", segment=SOURCE, offset=0, sram=0, size=1, patches=[patch(tiny, "load", "sram", 2)]),
        "outer",
        HALT,
    ]
    outcome = check(tiny, program, stall=stall)
    assert len(outcome.trace["load"]) == 2 + (2 + 3) * 2 - 1


def test_branches_compare_as_signed_numbers(tiny):
    program = [op("add", rd=1, ra=0, imm=-2)]
    for condition in tiny.enums["condition"].values():
        for imm in (-3, -2, 1, -(2**31)):
            label = f"after {condition} {imm}"
            program += [op("branch", condition=condition, ra=1, imm=imm, target=label), MARK, label]
    check(tiny, [*program, HALT])


def test_patches_carry_across_words_wrap_in_their_field_and_leave_the_header(tiny):
    def load(*patches, **fields):
        return op("load", **{"segment": SOURCE, "offset": 0, "sram": 0, "size": 3} | fields, patches=patches)

    program = [
        op("add", rd=1, ra=0, imm=1),
        op("add", rd=2, ra=0, imm=-5),
        op("add", rd=3, ra=0, imm=1030),
        load(patch(tiny, "load", "sram1", 1), sram1=1023, n1=2),
        load(patch(tiny, "load", "sram1", 2), sram1=1026, n1=2, sram2=9, n2=2),
        load(patch(tiny, "load", "sram1", 3), patch(tiny, "load", "n1", 1)),
        load(patch(tiny, "load", "offset", 2), offset=7),
        load(patch(tiny, "load", "segment", 1)),
        load(*[patch(tiny, "load", "size", 1)] * 7),
        load(Patch(3, 0, 21)),
        HALT,
    ]
    check(tiny, program)


def test_fetch_reads_what_a_load_has_signalled(tiny):
    program = [
        op("load", segment=SOURCE, offset=5, sram=1000, size=40, signal="sequencer"),
        op("fetch", rd=7, sram=1013, wait="load", signal="load"),
        op("fetch", rd=0, sram=1000),
        op("load.sync", wait="sequencer"),
    ]
    check(tiny, [*program, *show(tiny, 7), *show(tiny, 0), HALT])


def test_tokens_are_counted_for_each_pair_of_units(tiny):
    def sync(unit, **events):
        return op("sync" if unit == "sequencer" else f"{unit}.sync", **events)

    everyone = " ".join(tiny.units)
    program = [sync(unit, signal=everyone) for unit in tiny.units for _ in range(2)]
    program += [sync(unit, wait=everyone) for unit in tiny.units for _ in range(2)]
    outcome = check(tiny, [*program, sync("matrix", wait="store"), HALT], "deadlock")
    assert outcome.fault_pc == len(program)


@pytest.mark.parametrize("extra, fault", [(0, None), (1, "deadlock")])
def test_a_queue_holds_exactly_its_depth(tiny, extra, fault):
    behind = [op("store.sync")] * (tiny.limits.queue_depth - 1 + extra)
    outcome = check(
        tiny, [op("store.sync", wait="load"), *behind, op("load.sync", signal="store"), HALT], fault
    )
    assert outcome.counters["queue_peak"] == tiny.limits.queue_depth


def copy(name, **fields):
    return op(name, **{"segment": RESULT, "offset": 0, "sram": 0, "size": 4} | fields)


def conv(name="conv", **fields):
    return op(name, **{"a": 0, "a_width": 4, "n": 4, "w": 0, "run": 1} | fields)


SRAM = 32 * 1024
DEEP = [op("loop", count=2, end="end")] * 5
FAULTS = {
    "no halt": ("program_range", []),
    "jump outside": ("program_range", [op("branch", target=2**30 - 1), HALT]),
    "patch beyond": ("illegal_instruction", [op("add", rd=1, ra=0, patches=[Patch(0, 33, 32)]), HALT]),
    "patch of no bits": ("illegal_instruction", [op("sync", patches=[Patch(0, 0, 0)]), HALT]),
    "field too small": ("illegal_instruction", [copy("load", n2=0, sram=SRAM), HALT]),
    "field too large": ("illegal_instruction", [conv(n=5), HALT]),
    "requires": ("illegal_instruction", [conv("dwconv", skip=1), HALT]),
    "scratchpad first": ("sram_range", [copy("load", sram=SRAM - 3, offset=DATA_BYTES), HALT]),
    "outer stride": ("sram_range", [conv(groups=3, w_group=SRAM // 2 - 1), HALT]),
    "accumulator": ("sram_range", [conv(out_h=257, finish=0), HALT]),
    "fetch": ("sram_range", [op("fetch", rd=1, sram=SRAM - 3, wait="store"), HALT]),
    "one byte over": ("segment_range", [copy("load", offset=DATA_BYTES - 13, n1=2, offset1=10), HALT]),
    "wrapping end": ("segment_range", [copy("load", n1=3, offset1=2**31, n2=5, offset2=2**30), HALT]),
    "read-only": ("segment_range", [copy("store", segment=SOURCE), HALT]),
    "absent segment": ("segment_range", [op("store.sync", wait="matrix"), copy("load", segment=9), HALT]),
    "deep loops": ("loop_depth", [*DEEP, MARK, "end", HALT]),
    "sequencer waits": ("deadlock", [op("sync", wait="load"), HALT]),
    "queues wait": ("deadlock", [op("vector.sync", wait="store"), op("store.sync", wait="vector"), HALT]),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_names_its_instruction_after_earlier_work_has_finished(tiny, case):
    fault, program = FAULTS[case]
    outcome = check(tiny, [WORK, *program], fault)
    assert len(outcome.trace["load"]) == 1


@pytest.mark.parametrize("tail, fault", [(b"\xff" * 4, "illegal_instruction"), (b"", "program_range")])
def test_words_that_are_no_instruction(tiny, tail, fault):
    code = link(tiny, [MARK]) + tail + link(tiny, [WORK])[:-1]
    assert check(tiny, code, fault).fault_pc == 1


def test_accesses_may_reach_the_last_byte_and_unused_ones_are_not_checked(tiny):
    program = [
        copy("load", sram=SRAM - 14, sram1=10, offset=DATA_BYTES - 24, offset1=20, n1=2, offset2=2**32 - 1),
        conv(bias=SRAM, table=SRAM, d=SRAM, finish=0, has_bias=1, out_h=256, wait="store"),
        HALT,
    ]
    check(tiny, program, "deadlock")


def test_an_event_overflows_at_its_width(tiny):
    def run(tokens):
        job = make_job(tiny, [*[op("sync", signal="store")] * tokens, HALT])
        return run_rtl(tiny, job).fault

    limit = 1 << tiny.limits.event_bits
    assert (run(limit - 1), run(limit)) == (None, "event_overflow")


def test_an_endless_loop_ends_at_the_cycle_limit(tiny):
    outcome = run_rtl(tiny, make_job(tiny, ["top", op("branch", target="top")]), cycle_limit=500)
    assert (outcome.fault, outcome.counters["cycles"]) == ("timeout", 500)


@pytest.mark.parametrize("last, fault", [(HALT, None), (MARK, "bus_error")])
def test_a_failed_prefetch_matters_only_if_it_is_executed(tiny, last, fault):
    job = make_job(tiny, [*[MARK] * 15, last])
    job = replace(job, memory=job.memory[:128], segments=(Segment(64, 4096),))
    outcome = run_rtl(tiny, job)
    assert (outcome.fault, outcome.fault_pc) == (fault, 16 if fault else 0)


def test_dispatch_takes_a_cycle_for_each_word_and_term(tiny):
    def cycles(count):
        loads = [copy("load", n1=2, n2=2, sram1=4, sram2=8)] * count
        return run_rtl(tiny, make_job(tiny, [*loads, HALT])).counters["cycles"]

    assert cycles(30) - cycles(10) <= 20 * (tiny.instructions["load"].words + 4 + 5) + 16


@pytest.mark.full
@pytest.mark.parametrize("seed", range(100))
def test_a_damaged_instruction_is_judged_as_the_golden_model_judges_it(tiny, seed):
    rng = np.random.default_rng(seed)
    specs = [spec for spec in tiny.instructions.values() if spec.accesses and spec.unit != "sequencer"]
    spec = specs[rng.integers(len(specs))] if seed % 2 else tiny.instructions["conv"]
    fields = {name: int(np.clip(rng.integers(3), f.low, f.high)) for name, f in spec.fields.items()}
    for name in rng.choice(list(fields), 3):
        fields[name] = int(rng.integers(1 << rng.integers(spec.fields[name].bits)))
    # The token never comes, so only the checks run.
    job = make_job(tiny, [op(spec.name, wait="sequencer", **fields), HALT])
    assert_same(run_rtl(tiny, job), run_golden(tiny, job))


@pytest.mark.full
def test_the_rtl_follows_an_edited_specification(tmp_path):
    spec = yaml.safe_load(DEFAULT_SPEC.read_text())
    spec["instructions"] = {
        name: entry
        for name, entry in spec["instructions"].items()
        if entry["unit"] not in ("matrix", "vector") and name not in ("branch", "fetch", "min")
    }
    spec["instructions"]["load"]["opcode"] = 0xEE
    spec["formats"]["copy"]["fields"]["offset"]["at"] = 270
    spec["header"]["wait"]["at"], spec["header"]["signal"]["at"] = 13, 8
    spec["limits"] |= {"queue_depth": 3, "loop_depth": 1, "segments": 5}
    spec["registers"]["status"]["offset"] = 0x40
    spec["faults"]["loop_depth"]["code"] = 77
    del spec["counters"]["fetch_stall"]
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    machine = load_machine("g1", settings=TINY_SETTINGS, spec=tmp_path / "spec.yaml")

    check(machine, random_copies(machine, np.random.default_rng(0), 10))
    check(machine, [op("add", rd=1, ra=0, imm=-7), *show(machine, 1), *DEEP[:2], MARK, "end"], "loop_depth")
    check(machine, [copy("load", segment=6), HALT], "illegal_instruction")
    check(machine, [*[op("load.sync", wait="sequencer")] * 4, op("sync", signal="load"), HALT], "deadlock")
