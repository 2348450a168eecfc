"""The cost model's constants, and when each of a run of instructions starts and ends.

Rates are the cycle model's own. A stage that is not yet cut is estimated from the same rates and constants,
in `tile/matrix_cost.py` and `tile/vector.py`.
"""

from collections.abc import Mapping, Sequence

from tilewright.golden.timing.rates import MEMORY_LATENCY, Fields, busy_cycles
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.pipeline import (
    EDGE_LATENCY,
    MATRIX_STARTUP,
    READER_LATENCY,
    SCALER_LATENCY,
    VECTOR_OVERHEAD,
)

#: From an instruction's retirement, through its event and the queue, until its consumer starts.
_HANDOVER_CYCLES = 3
#: From a transfer's last request until its data can be used.
TRANSFER_LATENCY = MEMORY_LATENCY + READER_LATENCY + _HANDOVER_CYCLES
#: The same from a vector instruction's last step, for a lane that multiplies and rounds.
VECTOR_LATENCY = VECTOR_OVERHEAD + SCALER_LATENCY["mul"] + SCALER_LATENCY["scale"] + _HANDOVER_CYCLES
#: The same for the matrix unit, besides a cycle for each row of weights and of the array.
MATRIX_LATENCY = (
    MATRIX_STARTUP + EDGE_LATENCY + SCALER_LATENCY["mul"] + SCALER_LATENCY["scale"] + _HANDOVER_CYCLES
)
#: The sequencer's bounds checks and dispatch of an instruction, besides a cycle for each word.
ISSUE_CYCLES = 10
#: The sequencer's time over a step of a matrix stage, and its code: two loads, a product and a store.
STEP_ISSUE_CYCLES, STEP_CODE_BYTES = 80, 128
#: What a drain takes for an instruction besides its pixels: its parameters, and its pipeline.
DRAIN_OVERHEAD = 24
#: Fitted. Each step risks a stall, so fewer are better when all else is equal.
STEP_CYCLES = 12
#: Between a stage and the next on another core: a store, a token and a load, each there and back.
EXCHANGE_CYCLES = 6 * MEMORY_LATENCY


def timeline(
    machine: Machine,
    instructions: Sequence[tuple[InstructionSpec, Fields]],
    needs: Sequence[Mapping[str, int]],
) -> tuple[list[int], int]:
    """When each starts, if the sequencer keeps ahead, and when all end. `needs` has their producers."""
    latency = {
        "load": TRANSFER_LATENCY,
        "store": TRANSFER_LATENCY,
        "matrix": 2 * machine.arch.rows + MATRIX_LATENCY,
    }
    free_at = dict.fromkeys(machine.units, 0)
    starts: list[int] = []
    ends: list[int] = []
    posted = issuing = 0
    for (spec, fields), wanted in zip(instructions, needs, strict=True):
        start = max([free_at[spec.unit], *(ends[position] for position in wanted.values())])
        if "from_cores" in fields:
            # Were a post dispatched later, two cores could fill their queues waiting for each other's.
            start = max(start, posted)
        busy = max(busy_cycles(machine.arch, spec, fields), spec.words)
        starts.append(start)
        ends.append(start + busy + latency.get(spec.unit, VECTOR_LATENCY))
        posted = start + 1 if "to_cores" in fields else posted
        issuing += spec.words + ISSUE_CYCLES
        free_at[spec.unit] = start + busy if spec.unit in ("load", "matrix") else ends[-1]
    return starts, max([issuing, *ends])
