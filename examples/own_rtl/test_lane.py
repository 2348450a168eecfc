"""Holds a block of one's own to the golden model: `pytest examples/own_rtl`."""

from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

from tilewright.testing import golden


def test_max_lane(tilewright_bench):
    tilewright_bench.run(Path(__file__).with_name("max_lane.v"), top="max_lane")


@cocotb.test()
async def agrees_with_vmax(dut):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 500), np.int8)
    Clock(dut.clk, 10, "ns").start()
    await FallingEdge(dut.clk)
    for x, y, expected in zip(a.tolist(), b.tolist(), golden.lane("vmax", a, b).tolist(), strict=True):
        dut.a.value, dut.b.value = x, y
        await FallingEdge(dut.clk)
        assert dut.d.value.to_signed() == expected, f"max({x}, {y})"
