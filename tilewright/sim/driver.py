"""The cocotb side of a simulation: it acts as the host, for each plan that `session.py` sends.

This module runs inside the simulator, where every import adds to the time of every run.
"""

import json
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, First, RisingEdge, Timer

_PERIOD_NS = 10
#: The testbench holds its reset for fewer cycles than this.
_RESET_CYCLES = 6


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


async def _flush(tb: Any) -> None:
    """The files then have all that was written, and the memory forgets what it has read ahead."""
    tb.flush.value = 1
    await ClockCycles(tb.clk, 2, FallingEdge)
    tb.flush.value = 0


async def _run(tb: Any, host: Host, plan: dict[str, Any]) -> dict[str, Any]:
    for name, value in plan["settings"].items():
        getattr(tb, name).value = value
    answer: dict[str, Any] = {"identity": await host.access(plan["identity_at"])}
    if answer["identity"] != plan["identity"]:
        return answer
    for address, value in plan["setup"]:
        await host.access(address, value)
    tb.running.value = 1
    await host.access(*plan["start"])
    if not tb.interrupted.value:
        patience = [Timer(plan["abandon_at"] * _PERIOD_NS, "ns")] if plan["abandon_at"] else []
        await First(RisingEdge(tb.interrupted), *patience)
        await FallingEdge(tb.clk)
    if not tb.interrupted.value:
        await host.access(*plan["abandon"])
    if plan["settings"]["reset_at"]:
        tb.reset_at.value = 0
        await ClockCycles(tb.clk, _RESET_CYCLES, FallingEdge)
    # After a fault, bus transfers may still be outstanding.
    while await host.access(plan["status_at"]) & plan["busy"]:
        pass
    answer["registers"] = [await host.access(address) for address in plan["reads"]]
    answer["irq_time"] = int(tb.irq_time.value)
    tb.running.value = 0
    await _flush(tb)
    return answer


@cocotb.test()
async def run_jobs(tb: Any) -> None:
    for port in (tb.request, tb.write, tb.address, tb.value, tb.running, tb.flush):
        port.value = 0
    Clock(tb.clk, _PERIOD_NS, "ns", impl="gpi").start(start_high=False)
    await ClockCycles(tb.clk, _RESET_CYCLES, FallingEdge)
    host = Host(tb)
    with open("plans") as plans, open("answers", "w") as answers:
        for number, plan in enumerate(iter(lambda: json.loads(plans.readline() or "null"), None)):
            if number:
                await host.access(*plan["acknowledge"])
            print(json.dumps(await _run(tb, host, plan)), file=answers, flush=True)
