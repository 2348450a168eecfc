"""Places a kernel and its tensors in external memory."""

from collections.abc import Mapping

import numpy as np

from tilewright.isa.binary.program import (
    CONSTANT_SEGMENT,
    PROGRAM_SEGMENT,
    SCRATCH_SEGMENT,
    Kernel,
    TensorInfo,
)
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job, Segment
from tilewright.isa.machine import Machine
from tilewright.runtime.tensors import MAX_BYTES, byte_size

ALIGNMENT = 64


def lay_out(machine: Machine, kernel: Kernel, tensors: Mapping[str, Array]) -> Job:
    """Segments have exact lengths, so that a stray access faults. Only scratch and outputs are writable."""
    lengths = {
        PROGRAM_SEGMENT: len(kernel.code),
        CONSTANT_SEGMENT: len(kernel.constants),
        SCRATCH_SEGMENT: kernel.scratch_bytes,
    }
    for binding in (*kernel.inputs, *kernel.outputs):
        if not 0 <= binding.segment < machine.limits.segments:
            raise InputError(
                f"'{binding.tensor.name}' lies in segment {binding.segment}, "
                f"but the machine has {machine.limits.segments} segments"
            )
        end = binding.offset + byte_size(binding.tensor)
        lengths[binding.segment] = max(lengths.get(binding.segment, 0), end)
    writable = {SCRATCH_SEGMENT, *(b.segment for b in kernel.outputs)} - {PROGRAM_SEGMENT, CONSTANT_SEGMENT}
    segments, top = [], 0
    for number in range(max(lengths) + 1):
        length = lengths.get(number, 0)
        segments.append(Segment(top, length, number in writable))
        top += length + -length % ALIGNMENT
    if top > MAX_BYTES:
        raise InputError(f"the program needs {top} bytes of external memory; the limit is 2 GiB")

    memory = np.zeros(max(top, ALIGNMENT), np.uint8)
    contents = [(PROGRAM_SEGMENT, 0, kernel.code), (CONSTANT_SEGMENT, 0, kernel.constants)]
    contents += [(b.segment, b.offset, look_up(tensors, b.tensor).tobytes()) for b in kernel.inputs]
    for number, offset, data in contents:
        start = segments[number].base + offset
        memory[start : start + len(data)] = np.frombuffer(data, np.uint8)
    return Job(memory, tuple(segments))


def read_outputs(kernel: Kernel, job: Job, memory: Array) -> dict[str, Array]:
    outputs = {}
    for binding in kernel.outputs:
        tensor, start = binding.tensor, job.segments[binding.segment].base + binding.offset
        data = memory[start : start + byte_size(tensor)].copy()
        outputs[tensor.name] = data.view(DTYPES[tensor.dtype]).reshape(tensor.shape)
    return outputs


def look_up(tensors: Mapping[str, Array], tensor: TensorInfo) -> Array:
    """The tensor's value, in the shape and type that its user gives it."""
    if tensor.name not in tensors:
        raise InputError(f"the program uses '{tensor.name}' before any step makes it")
    array = tensors[tensor.name]
    if array.nbytes != byte_size(tensor):
        raise InputError(f"the program uses '{tensor.name}' as {byte_size(tensor)} bytes, not {array.nbytes}")
    return np.ascontiguousarray(array).reshape(-1).view(DTYPES[tensor.dtype]).reshape(tensor.shape)
