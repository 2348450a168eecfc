"""Estimates a compiled program's cycles in one pass over its code, however often its loops run."""

from collections import defaultdict, deque
from collections.abc import Iterator

from tilewright.compiler.pipeline import Compilation
from tilewright.golden.timing.rates import MEMORY_LATENCY, busy_cycles
from tilewright.isa import encoding
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.isa.program import Kernel

# From an instruction's last step until another unit may start on its result.
_PIPELINE_CYCLES = 12


def estimate_cycles(machine: Machine, compilation: Compilation) -> int:
    """The program's loops must be hardware loops with constant counts, and it may have no choices."""
    counts = (op.attributes["moving"].constant for op in compilation.tensor.ops if op.name == "loop")
    kernels = [step for step in compilation.program.steps if isinstance(step, Kernel)]
    return sum(_kernel_cycles(machine, kernel.code, counts) for kernel in kernels)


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
        latency = {"load": MEMORY_LATENCY, "store": MEMORY_LATENCY, "matrix": arch.rows + arch.cols}.get(
            unit, 0
        )
        for other in instruction.signal:
            events[unit, other].append(free[unit] + (latency + _PIPELINE_CYCLES) * (spec.action != "sync"))
        on_bus += words * WORD_BYTES // arch.bus_bytes + busy * (unit == "load")
        now = max(*free.values(), on_bus)
        if spec.action == "loop":
            loops.append((instruction.fields["end"], next(counts), now + repeated))
        while loops and pc >= loops[-1][0]:
            # Fences keep iterations apart, so each takes as long as the first.
            _, count, began = loops.pop()
            repeated += (count - 1) * (now + repeated - began + MEMORY_LATENCY)
    return max(*free.values(), on_bus) + repeated + MEMORY_LATENCY
