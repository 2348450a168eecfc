"""Drives a whole accelerator. Put the files of your changed top in place of `generated()`."""

import itertools
from pathlib import Path

import cocotb

from tilewright.testing.accelerator import Accelerator

ADD = Path(__file__).parent.parent / "pto" / "add.pto"


def test_top(tilewright_bench):
    tilewright_bench.run([tilewright_bench.generated()])


@cocotb.test()
async def adds_with_a_slow_memory(dut):
    accelerator = await Accelerator.after_reset(dut)
    await accelerator.check(ADD, dims={"M": 4, "N": 8})
    at_full_speed = accelerator.counters["cycles"]

    accelerator.memory.read_if.r_channel.set_pause_generator(itertools.cycle([True, False]))
    await accelerator.check(ADD, dims={"M": 4, "N": 8}, seed=1)
    assert accelerator.counters["cycles"] > at_full_speed
