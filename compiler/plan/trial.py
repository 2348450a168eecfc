"""Times a kernel on the cycle model, where the cost model is too rough to choose between two."""

from itertools import accumulate

import numpy as np

from tilewright.compiler.plan.residency import EXTERNAL_ALIGNMENT
from tilewright.golden.timing.model import run_cycle_model
from tilewright.isa.binary.program import CONSTANT_SEGMENT, PROGRAM_SEGMENT, SCRATCH_SEGMENT, Kernel
from tilewright.isa.execution import Job, Segment
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import round_up
from tilewright.isa.pto.ir import Type

# The cycle model sees bank conflicts, which weigh most in short kernels, and is quick on those.
_WORTH_MODELLING = 10_000


def estimate_cycles(kernel: Kernel, estimate: int, machine: Machine) -> int:
    return trial_cycles(kernel, machine) if estimate <= _WORTH_MODELLING else estimate


def trial_cycles(kernel: Kernel, machine: Machine) -> int:
    """The kernel's time must not depend on its data, as only its code is laid out."""
    lengths = [0] * machine.limits.segments
    lengths[PROGRAM_SEGMENT], lengths[CONSTANT_SEGMENT] = len(kernel.code), len(kernel.constants)
    lengths[SCRATCH_SEGMENT] = kernel.scratch_bytes
    for binding in (*kernel.inputs, *kernel.outputs):
        end = binding.offset + Type(binding.tensor.shape, binding.tensor.dtype).bytes
        lengths[binding.segment] = max(lengths[binding.segment], end)
    *bases, top = accumulate((round_up(length, EXTERNAL_ALIGNMENT) for length in lengths), initial=0)
    memory = np.zeros(top, np.uint8)
    memory[bases[PROGRAM_SEGMENT] :][: len(kernel.code)] = np.frombuffer(kernel.code, np.uint8)
    segments = tuple(Segment(base, length, True) for base, length in zip(bases, lengths, strict=True))
    outcome = run_cycle_model(machine, Job(memory, segments))
    assert outcome.fault is None, outcome.fault
    return outcome.counters["cycles"]
