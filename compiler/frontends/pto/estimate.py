"""Estimates a compiled program's cycles, in a time that does not depend on how often its loops run."""

from collections import defaultdict, deque
from collections.abc import Iterator

from tilewright.compiler.pipeline import Compilation
from tilewright.compiler.plan.trial import trial_cycles
from tilewright.golden.timing.rates import MEMORY_LATENCY, Fields, busy_cycles, drain_steps, element_bytes
from tilewright.isa.binary import encoding
from tilewright.isa.binary.program import Kernel
from tilewright.isa.machine import WORD_BYTES, Architecture, InstructionSpec, Machine
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS

_PIPELINE_CYCLES = 12
# The cycle model sees bank conflicts, which weigh most in short kernels, and is quick on those.
_WORTH_MODELLING = 10_000


def estimate_cycles(machine: Machine, compilation: Compilation) -> int:
    """The program's loops must be hardware loops with constant counts, and it may have no choices."""
    counts = (op.attributes["moving"].constant for op in compilation.tensor.ops if op.name == "loop")
    total = 0
    for kernel in (step for step in compilation.program.steps if isinstance(step, Kernel)):
        cycles = _kernel_cycles(machine, kernel.code, counts)
        total += trial_cycles(kernel, machine) if cycles <= _WORTH_MODELLING else cycles
    return total


def _kernel_cycles(machine: Machine, code: bytes, counts: Iterator[int]) -> int:
    """An instruction starts when it is fetched, its unit is free and its events have come."""
    arch, pc, fetched, on_bus, repeated = machine.arch, 0, MEMORY_LATENCY, 0, 0
    free: dict[str, int] = defaultdict(int)
    events: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    loops: list[tuple[int, int, int]] = []
    while pc * WORD_BYTES < len(code):
        instruction = encoding.decode(machine, code, pc)
        spec, words = machine.instructions[instruction.name], encoding.length(machine, instruction)
        pc, fetched, unit = pc + words, fetched + words, spec.unit
        busy = busy_cycles(arch, spec, instruction.fields)
        start = max(fetched, free[unit], *(events[other, unit].popleft() for other in instruction.wait))
        free[unit] = start + busy
        for other in instruction.signal:
            events[unit, other].append(free[unit] + _latency(arch, spec, instruction.fields))
        on_bus += words * WORD_BYTES // arch.bus_bytes + busy * (unit == "load")
        now = max(*free.values(), on_bus)
        if spec.action == "loop":
            loops.append((instruction.fields["end"], next(counts), now + repeated))
        while loops and pc >= loops[-1][0]:
            # Fences keep iterations apart, so each takes as long as the first.
            _, count, began = loops.pop()
            repeated += (count - 1) * (now + repeated - began + MEMORY_LATENCY)
    return max(*free.values(), on_bus) + repeated + MEMORY_LATENCY


def _latency(arch: Architecture, spec: InstructionSpec, f: Fields) -> int:
    """From an instruction's last step until another unit may start on its result."""
    if spec.action in ("load", "store"):
        return MEMORY_LATENCY + _PIPELINE_CYCLES
    if spec.action in MATRIX_ACTIONS:
        pixels = f["finish"] * f["out_h"] * f["out_w"]
        draining = pixels * drain_steps(arch, f["n"], element_bytes(f["d_type"]))
        return 2 * arch.rows + arch.cols + draining + _PIPELINE_CYCLES
    return 0 if spec.action == "sync" else _PIPELINE_CYCLES
