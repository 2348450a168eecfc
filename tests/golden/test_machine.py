"""Control flow, faults and the race checker."""

import dataclasses

import numpy as np
import pytest

from tilewright.golden.machine.races import RaceError
from tilewright.golden.machine.run import run_golden
from tilewright.isa.asm.assembler import assemble
from tilewright.isa.binary import encoding
from tilewright.runtime.layout import lay_out, read_outputs
from tilewright.verification.fuzz.programs.straight_line import random_job

EDGES = ".input x i8[16]\n.output y i8[16]\n"
LOAD = "load segment=x offset=0 sram=0 size=16"
STORE = "store segment=y offset=0 sram=0 size=16"
CONV = "conv a_width=4 run=4 n=4 w=512 w_row=4"


def run(machine, text):
    (kernel,) = assemble(machine, EDGES + text, "test.s").steps
    job = lay_out(machine, kernel, {"x": np.arange(16, dtype=np.int8)})
    outcome = run_golden(machine, job)
    return outcome, read_outputs(kernel, job, outcome.memory)["y"].tolist()


def test_nested_loops_with_patched_addresses_transpose(tiny):
    outcome, y = run(
        tiny,
        f"""{LOAD} signal=sequencer
        sync wait=load
        loop count=4 end=done
        add rd=r2 ra=r3
        add rd=r3 ra=r3 imm=1
        loop count=4 end=done
        store segment=y offset=r1 sram=r2 size=1
        add rd=r1 ra=r1 imm=1
        add rd=r2 ra=r2 imm=4
        done: halt""",
    )
    assert (outcome.fault, y) == (None, np.arange(16).reshape(4, 4).T.reshape(-1).tolist())


def test_a_branch_may_depend_on_data(tiny):
    _, y = run(
        tiny,
        f"""{LOAD} signal=sequencer
        fetch rd=r1 sram=3 wait=load
        and rd=r1 ra=r1 imm=255
        again: store segment=y offset=r1 sram=9 size=1
        sub rd=r1 ra=r1 imm=1
        branch condition=ge ra=r1 imm=2 target=again
        halt""",
    )
    assert y[:5] == [0, 0, 9, 9, 0]


@pytest.mark.parametrize(
    "text, fault, pc",
    [
        ("sync", "program_range", 1),
        ("sync\n.word 0xff", "illegal_instruction", 1),
        ("load segment=x offset=0 sram=0 size=r1\nhalt", "illegal_instruction", 0),
        ("load segment=x offset=0 sram=sram_bytes-15 size=16\nhalt", "sram_range", 0),
        (f"{CONV} a=0 d=64 out_h=accumulator_rows out_w=2\nhalt", "sram_range", 0),
        ("load segment=x offset=1 sram=0 size=16\nhalt", "segment_range", 0),
        ("store segment=x offset=0 sram=0 size=1\nhalt", "segment_range", 0),
        ("loop count=1 end=e\n" * 5 + "sync\ne: halt", "loop_depth", 12),
        ("sync\nvector.sync wait=load\nhalt", "deadlock", 1),
        ("sync\nsync wait=store\nhalt", "deadlock", 1),
        ("vector.sync wait=load\n" + "vector.sync\n" * 16 + "load.sync signal=vector\nhalt", "deadlock", 0),
        ("vector.sync wait=load\n" + "vector.sync\n" * 15 + "load.sync signal=vector\nhalt", None, 0),
        ("loop count=4096 end=e\nsync signal=load\ne: halt", "event_overflow", 3),
        ("spin: branch target=spin", "timeout", 0),
    ],
)
def test_faults(tiny, text, fault, pc):
    outcome, _ = run(tiny, text)
    assert (outcome.fault, outcome.fault_pc) == (fault, pc)


@pytest.mark.parametrize(
    "text, message",
    [
        (f"{LOAD}\n{STORE}", "store at pc 8: it reads scratchpad byte 0x0, which load at pc 0 writes"),
        (f"{STORE}\n{LOAD}", "writes scratchpad byte 0x0, which store at pc 0 reads"),
        (f"{LOAD}\nvfill d=15 n0=1", "writes scratchpad byte 0xf, which load at pc 0 writes"),
        (f"{STORE}\nload segment=y offset=3 sram=64 size=1", "reads external byte"),
        (f"{LOAD}\nfetch rd=r1 sram=0", "fetch at pc 8"),
        (f"{CONV} a=0 d=64\n{CONV} a=64 d=128", "which conv at pc 0 writes"),
        (f"{CONV} a=0 d=64 start=keep", "did not leave"),
        ("vmov a=0 d=1 n0=8", "overlaps its operand a"),
        # The wait takes the first token, which says nothing of the second load.
        (f"load.sync signal=store\n{LOAD} signal=store\n{STORE} wait=load", "which load at pc 1 writes"),
    ],
)
def test_races_are_named(tiny, text, message):
    with pytest.raises(RaceError, match=message):
        run(tiny, text + "\nhalt")


@pytest.mark.parametrize(
    "text",
    [
        f"{LOAD} signal=vector\nvector.sync wait=load signal=store\n{STORE} wait=vector",
        f"{LOAD} signal=sequencer\nsync wait=load\n{STORE}",
        f"{STORE} wait=load\n{LOAD} signal=store",
        f"{CONV} a=0 d=64 signal=matrix\n{CONV} a=64 d=128 wait=matrix",
        "load segment=x offset=0 sram=0 size=1 n1=8 sram1=2\nvfill d=1 n0=1 n1=8 d1=2",
        "vmov a=0 d=0 n0=8",
    ],
)
def test_ordered_or_disjoint_accesses_pass(tiny, text):
    assert run(tiny, text + "\nhalt")[0].fault is None


def test_random_programs_need_their_waits(tiny):
    job = random_job(tiny, 0)
    assert run_golden(tiny, job).fault is None
    pc, code = 0, b""
    while 4 * pc < len(job.code):
        instruction = encoding.decode(tiny, job.code, pc)
        code += encoding.encode(tiny, dataclasses.replace(instruction, wait=frozenset()))
        pc += encoding.length(tiny, instruction)
    job.memory[: len(code)] = np.frombuffer(code, np.uint8)
    with pytest.raises(RaceError):
        run_golden(tiny, job)
