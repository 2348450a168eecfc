"""The cost model's constants, and when each of a run of instructions starts and ends.

Rates are the cycle model's own. A stage that is not yet cut is estimated from the same rates and constants,
in `tile/matrix_cost.py` and `tile/vector.py`.
"""

from collections.abc import Mapping, Sequence

from tilewright.golden.timing.bus import PORT_LATENCY
from tilewright.golden.timing.rates import Fields, busy_cycles
from tilewright.isa.binary.program import FLASH_SEGMENTS
from tilewright.isa.machine import WORD_BYTES, Architecture, InstructionSpec, Machine
from tilewright.isa.pipeline import (
    BURST_BEATS,
    EDGE_LATENCY,
    MATRIX_STARTUP,
    READER_LATENCY,
    SCALER_LATENCY,
    VECTOR_OVERHEAD,
)

#: From an instruction's retirement, through its event and the queue, until its consumer starts.
_HANDOVER_CYCLES = 3
#: From a transfer's last word until that can be used.
_TRANSFER_LATENCY = READER_LATENCY + _HANDOVER_CYCLES
#: The same from a vector instruction's last step, for a lane that multiplies and rounds.
VECTOR_LATENCY = VECTOR_OVERHEAD + SCALER_LATENCY["mul"] + SCALER_LATENCY["scale"] + _HANDOVER_CYCLES
#: The same for the matrix unit, besides a cycle for each row of weights and of the array.
MATRIX_LATENCY = (
    MATRIX_STARTUP + EDGE_LATENCY + SCALER_LATENCY["mul"] + SCALER_LATENCY["scale"] + _HANDOVER_CYCLES
)
#: The sequencer's bounds checks and dispatch of an instruction, besides a cycle for each word.
ISSUE_CYCLES = 10
#: The same for a matrix instruction, with its words.
MATRIX_ISSUE_CYCLES = 40
#: What the decoders of a compressed load take to fill and to empty, and the bytes that they leave unused.
UNPACK_CYCLES, UNPACK_LINES = 8, 4
#: The sequencer's time over a step of a matrix stage, and its code: two loads, a product and a store.
STEP_ISSUE_CYCLES, STEP_CODE_BYTES = 80, 128
#: What a drain takes for an instruction besides its pixels: its parameters, and its pipeline.
DRAIN_OVERHEAD = 24
#: Fitted. Each step risks a stall, so fewer are better when all else is equal.
STEP_CYCLES = 12


def exchange_cycles(arch: Architecture) -> int:
    """Between a stage and the next on another core: a store, a token and a load, each there and back."""
    return 6 * arch.memory.latency


def load_word_cycles(arch: Architecture, *, constants: bool = False) -> float:
    """For each bus word of a long load, which the memory's rate limits, or else the reads in flight."""
    memory = arch.constant_memory if constants else arch.memory
    round_trip = memory.latency + 2 * PORT_LATENCY + BURST_BEATS
    return max(memory.word_cycles(arch.bus_bytes), round_trip / arch.reads_in_flight)


def unpack_overhead(arch: Architecture) -> float:
    """The cycles that a compressed load takes besides its codes."""
    return UNPACK_CYCLES + UNPACK_LINES * arch.line_bytes / arch.bus_bytes * load_word_cycles(
        arch, constants=True
    )


def store_word_cycles(arch: Architecture) -> float:
    return arch.memory.word_cycles(arch.bus_bytes)


def _pace(arch: Architecture, spec: InstructionSpec, fields: Fields) -> tuple[float, int]:
    """The cycles for each step of an instruction, and those from its last until its result can be used."""
    if spec.unit == "load":
        constants = fields.get("segment") in FLASH_SEGMENTS
        latency = (arch.constant_memory if constants else arch.memory).latency
        return load_word_cycles(arch, constants=constants), latency + _TRANSFER_LATENCY
    if spec.unit == "store":
        return store_word_cycles(arch), arch.memory.latency + _TRANSFER_LATENCY
    return 1, 2 * arch.rows + MATRIX_LATENCY if spec.unit == "matrix" else VECTOR_LATENCY


def timeline(
    machine: Machine,
    instructions: Sequence[tuple[InstructionSpec, Fields]],
    needs: Sequence[Mapping[str, int]],
) -> tuple[list[int], int]:
    """When each starts, if the sequencer keeps ahead, and when all end. `needs` has their producers."""
    code_word_cycles = max(
        1, load_word_cycles(machine.arch, constants=True) * WORD_BYTES / machine.arch.bus_bytes
    )
    free_at = dict.fromkeys(machine.units, 0)
    starts: list[int] = []
    ends: list[int] = []
    posted = issuing = 0
    for (spec, fields), wanted in zip(instructions, needs, strict=True):
        start = max([free_at[spec.unit], *(ends[position] for position in wanted.values())])
        if "from_cores" in fields:
            # Were a post dispatched later, two cores could fill their queues waiting for each other's.
            start = max(start, posted)
        step, latency = _pace(machine.arch, spec, fields)
        busy = max(round(step * busy_cycles(machine.arch, spec, fields)), spec.words)
        if spec.action == "unpack":
            words = step * fields["size"] / machine.arch.bus_bytes
            busy = round(max(words, busy_cycles(machine.arch, spec, fields))) + UNPACK_CYCLES
        starts.append(start)
        ends.append(start + busy + latency)
        posted = start + 1 if "to_cores" in fields else posted
        issuing += round(spec.words * code_word_cycles) + ISSUE_CYCLES
        free_at[spec.unit] = start + busy if spec.unit in ("load", "matrix") else ends[-1]
    return starts, max([issuing, *ends])
