"""Holds a block of one's own to the golden model: `pytest examples/own_rtl`."""

from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

from tilewright.testing import golden


def test_saturating_add(tilewright_bench):
    tilewright_bench.run(Path(__file__).with_name("saturating_add.v"), top="saturating_add")


@cocotb.test()
async def adds_as_vadd_does(dut):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 500), np.int8)
    Clock(dut.clk, 10, "ns").start()
    await FallingEdge(dut.clk)
    for x, y, expected in zip(a.tolist(), b.tolist(), golden.lane("vadd", a, b).tolist(), strict=True):
        dut.a.value, dut.b.value = x, y
        await FallingEdge(dut.clk)
        assert dut.d.value.to_signed() == expected, f"{x} + {y}"
