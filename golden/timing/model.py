"""The cycle model: when each instruction retires, and what the counters say. See `docs/cycle-model.md`."""

import numpy as np

from tilewright.golden.sequencer import MachineFault
from tilewright.golden.timing.bus import Bus
from tilewright.golden.timing.clock import Clock
from tilewright.golden.timing.core import CoreTiming
from tilewright.golden.timing.counters import read_counters
from tilewright.golden.timing.rates import MEMORY_LATENCY
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job, Outcome, Retired
from tilewright.isa.machine import Machine


def run_cycle_model(machine: Machine, job: Job, *, latency: int = MEMORY_LATENCY) -> Outcome:
    """External memory answers after `latency` cycles. The outcome has no writes, and the job's own memory."""
    if latency < 1:
        raise InputError(f"the memory's latency must be at least 1 cycle, not {latency}")
    clock = Clock()
    core = CoreTiming(clock, Bus(latency), machine, job)
    try:
        clock.run()
        fault = core.verdict()
    except MachineFault as at_once:
        fault = at_once
    addresses, data = np.zeros(0, np.int64), np.zeros(0, np.uint8)
    trace = {
        unit: [
            Retired(issued.pc, addresses, data, cycle)
            for (issued, _), cycle in zip(queue.dispatched.entries, queue.retired.entries, strict=False)
        ]
        for unit, queue in core.queues.items()
    }
    counters = read_counters(machine, core, core.last_cycle())
    return Outcome(job.memory, trace, fault.name if fault else None, fault.pc if fault else 0, counters)
