"""Plays the script of `registers.py` inside the simulator, and writes down the first step that fails."""

import json
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, Timer

from tilewright.sim.driver import Host

_PERIOD_NS, _SETTLING_CYCLES = 10, 8


async def _interrupt(tb: Any) -> int:
    """The testbench latches the line for as long as it is `running`."""
    for level in (0, 1):
        tb.running.value = level
        await ClockCycles(tb.clk, _SETTLING_CYCLES, FallingEdge)
    return int(tb.interrupted.value)


async def _first_problem(tb: Any) -> str:
    host = Host(tb)
    for action, address, value, subject in json.loads(Path("script.json").read_text()):
        if action == "write":
            await host.access(address, value)
        elif action == "wait":
            await Timer(value * _PERIOD_NS, "ns")
            await FallingEdge(tb.clk)
        elif (found := await (host.access(address) if action == "read" else _interrupt(tb))) != value:
            return f"{subject} is {found:#x}, not {value:#x}"
    return ""


@cocotb.test()
async def play_script(tb: Any) -> None:
    for port in (tb.request, tb.write, tb.address, tb.value, tb.flush):
        port.value = 0
    tb.running.value = 1
    Clock(tb.clk, _PERIOD_NS, "ns", impl="gpi").start(start_high=False)
    await ClockCycles(tb.clk, _SETTLING_CYCLES, FallingEdge)
    Path("verdict.txt").write_text(await _first_problem(tb))
