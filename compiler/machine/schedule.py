"""Interleaves the queues, so that the sequencer hands out each instruction before it is due."""

from collections.abc import Sequence

from tilewright.compiler.machine.dependences import Needs
from tilewright.compiler.machine.ir import MachineOp
from tilewright.golden.timing.rates import MEMORY_LATENCY, busy_cycles
from tilewright.isa.machine import Machine

_VECTOR_LATENCY = 20


def program_order(ops: Sequence[MachineOp], needs: Sequence[Needs], machine: Machine) -> list[int]:
    """Positions by estimated start. Each queue keeps its order, and nothing passes what it waits for."""
    latency = {"load": MEMORY_LATENCY + 8, "store": MEMORY_LATENCY + 8, "matrix": 2 * machine.arch.rows + 20}
    free_at = dict.fromkeys(machine.units, 0)
    starts: list[int] = []
    ends: list[int] = []
    posted = 0
    for op, wanted in zip(ops, needs, strict=True):
        unit = op.spec.unit
        start = max([free_at[unit], *(ends[position] for position in wanted.values())])
        if "from_cores" in op.fields:
            # Were a post dispatched later, two cores could fill their queues waiting for each other's.
            start = max(start, posted)
        busy = max(busy_cycles(machine.arch, op.spec, op.fields), op.spec.words)
        starts.append(start)
        ends.append(start + busy + latency.get(unit, _VECTOR_LATENCY))
        posted = start + 1 if "to_cores" in op.fields else posted
        free_at[unit] = start + busy if unit in ("load", "matrix") else ends[-1]
    return sorted(range(len(ops)), key=starts.__getitem__)
