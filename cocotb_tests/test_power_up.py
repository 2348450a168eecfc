"""The memories start random under Verilator and X under Icarus, and no sound program's result shows it."""

import numpy as np
import pytest

from cocotb_tests.control_programs import RESULT, assert_same, make_job, op
from tilewright.golden.machine.run import run_golden
from tilewright.sim.errors import RuleViolation
from tilewright.sim.runner import run_rtl
from tilewright.sim.session import Simulation
from tilewright.verification.fuzz.kinds import make_case

BYTES = 1024


def unwritten(machine, memory):
    """A job that stores bytes which nothing has written."""
    if memory == "scratchpad":
        size, banks = BYTES // machine.arch.banks, machine.arch.banks
        rows = {"size": size, "n1": banks, "sram1": machine.arch.bank_bytes, "offset1": size}
        return make_job(machine, [op("store", segment=RESULT, offset=0, sram=0, **rows), op("halt")])
    row, i32 = 4 * machine.arch.cols, machine.enums["dtype"]["i32"]
    sums = {"start": machine.enums["start"]["keep"], "n": machine.arch.cols, "out_w": BYTES // row}
    program = [
        op("vfill", d=0, n0=row, signal="matrix"),
        op(
            "conv",
            a=0,
            a_width=1,
            w=0,
            run=1,
            d=row,
            d_x=row,
            d_type=i32,
            wait="vector",
            signal="store",
            **sums,
        ),
        op("store", segment=RESULT, offset=0, sram=row, size=BYTES, wait="matrix"),
        op("halt"),
    ]
    return make_job(machine, program)


@pytest.mark.parametrize("memory", ["scratchpad", "accumulator"])
def test_under_verilator_the_seed_decides_what_unwritten_bytes_hold(g1, memory):
    job = unwritten(g1, memory)
    first, again, other = (run_rtl(g1, job, seed=seed).trace["store"][0].data for seed in (1, 1, 2))
    assert first.size == BYTES and np.array_equal(first, again)
    assert len(set(first)) > 200 and np.mean(first == other) < 0.05


@pytest.mark.parametrize("memory", ["scratchpad", "accumulator"])
def test_under_icarus_unwritten_bytes_are_x(g1, memory):
    with pytest.raises(RuleViolation, match="wrote a byte that is X"):
        run_rtl(g1, unwritten(g1, memory), simulator="icarus")


@pytest.mark.full
@pytest.mark.parametrize("simulator, seeds", [("verilator", 3), ("icarus", 1)])
@pytest.mark.parametrize("program", range(4))
def test_a_random_program_gives_the_same_whatever_the_power_up(g1, simulator, seeds, program):
    job = make_case("program", g1, program, size=8).job
    for seed in range(seeds):
        with Simulation(g1, simulator=simulator, seed=seed) as simulation:
            assert_same(simulation.run(job), run_golden(g1, job))
