"""The cocotb side of a run: it acts as the host, from the plan that `runner.py` wrote.

This module runs inside the simulator, where every import adds to the time of every run.
"""

import json
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge


class Host:
    """Register accesses through the testbench's AXI4-Lite manager."""

    def __init__(self, tb: Any) -> None:
        self._tb = tb
        self._phase = 0

    async def access(self, address: int, value: int | None = None) -> int:
        """Writes `value`, or reads if there is none."""
        tb = self._tb
        self._phase ^= 1
        tb.address.value, tb.write.value, tb.value.value = address, int(value is not None), value or 0
        tb.request.value = self._phase
        await (RisingEdge if self._phase else FallingEdge)(tb.served)
        await FallingEdge(tb.clk)
        return int(tb.result.value)


@cocotb.test()
async def run_job(tb: Any) -> None:
    plan = json.loads(Path("plan.json").read_text())
    for port in (tb.request, tb.write, tb.address, tb.value, tb.running, tb.flush):
        port.value = 0
    Clock(tb.clk, 10, "ns", impl="gpi").start(start_high=False)
    await ClockCycles(tb.clk, 6, FallingEdge)
    host = Host(tb)
    answer: dict[str, Any] = {"identity": await host.access(plan["identity_at"])}
    if answer["identity"] == plan["identity"]:
        for address, value in plan["setup"]:
            await host.access(address, value)
        tb.running.value = 1
        await host.access(*plan["start"])
        if not tb.interrupted.value:
            await RisingEdge(tb.interrupted)
            await FallingEdge(tb.clk)
        # After a fault, bus transfers may still be outstanding.
        while await host.access(plan["status_at"]) & plan["busy"]:
            pass
        answer["registers"] = [await host.access(address) for address in plan["reads"]]
        answer["irq_time"] = int(tb.irq_time.value)
        tb.flush.value = 1
        await ClockCycles(tb.clk, 2)
    Path("answer.json").write_text(json.dumps(answer))
