"""Checks that a program holds together, so that no runtime has to distrust it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from tilewright.isa.binary.program import (
    CONSTANT_SEGMENT,
    SCRATCH_SEGMENT,
    Binding,
    Kernel,
    Probe,
    Program,
    TensorInfo,
)
from tilewright.isa.binary.state import HEAD_BYTES, block_of, stored_bytes
from tilewright.isa.diagnostics import quote
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.machine import WORD_BYTES, Machine

#: The most external memory that one kernel, or one tensor, may ask for.
MAX_MEMORY_BYTES = 1 << 30
MAX_RANK = 16


class ProgramError(ValueError):
    """A program that contradicts itself or exceeds a limit."""


def tensor_bytes(tensor: TensorInfo) -> int:
    return math.prod(tensor.shape) * item_bytes(tensor.dtype)


def check_program(machine: Machine, program: Program) -> None:
    available: dict[str, TensorInfo] = {}
    _define(available, program.inputs)
    if program.state:
        _check_state(program)
        _define(available, [block_of(program.state)])
    for index, step in enumerate(program.steps):
        if isinstance(step, Kernel):
            _check_kernel(machine, step)
            inputs, outputs = (tuple(b.tensor for b in bindings) for bindings in (step.inputs, step.outputs))
            layers = {origin.layer for origin in step.origins.values()}
        else:
            inputs, outputs, layers = step.inputs, step.outputs, {step.layer}
        if not all(0 <= layer < len(program.layers) for layer in layers):
            raise ProgramError(f"step {index} works for a layer that does not exist")
        _use(available, inputs, f"step {index}")
        _define(available, outputs)
    _use(available, program.outputs, "the program's result")
    _define(available, (tensor for state in program.state for tensor in (state.before, state.after)))
    _check_debug_data(machine, program, available)


def _check_state(program: Program) -> None:
    end, count = HEAD_BYTES, len(program.state)
    for state in program.state:
        _check_tensor(state.before)
        same = (state.before.shape, state.before.dtype) == (state.after.shape, state.after.dtype)
        if state.offset != end or not same or not tensor_bytes(state.before):
            raise ProgramError(f"the state {quote(state.before.name)} has an impossible place or type")
        end += stored_bytes(state)
    inputs, outputs = ({getattr(state, edge) for state in program.state} for edge in ("input", "output"))
    for places, others in ((inputs, program.inputs), (outputs, program.outputs)):
        if len(places) < count or not places <= set(range(count + len(others))):
            raise ProgramError("its state has impossible positions among its inputs and outputs")
    if len(program.initial_state) > end:
        raise ProgramError("its initial state is larger than its state")


def check_binding(machine: Machine, kernel: Kernel, binding: Binding, *, is_input: bool) -> None:
    _check_tensor(binding.tensor)
    name = quote(binding.tensor.name)
    first, last = SCRATCH_SEGMENT if is_input else CONSTANT_SEGMENT, machine.limits.segments - 1
    if not first <= binding.segment <= last:
        raise ProgramError(f"{name} lies in segment {binding.segment}, outside {first}..{last}")
    fixed = {CONSTANT_SEGMENT: len(kernel.constants), SCRATCH_SEGMENT: kernel.scratch_bytes}
    room = fixed.get(binding.segment, MAX_MEMORY_BYTES)
    if not 0 <= binding.offset <= room - tensor_bytes(binding.tensor):
        raise ProgramError(f"{name} at offset {binding.offset} leaves the {room:,} bytes of its segment")


def is_encoding(dtype: str, scale: float, zero: int) -> bool:
    return dtype in ("i8", "u8", "i16", "u16") and 0 < scale < math.inf and abs(zero) < 1 << 16


def _check_tensor(tensor: TensorInfo) -> None:
    name = quote(tensor.name)
    if tensor.dtype not in DTYPES:
        raise ProgramError(f"{name} has the unknown type {quote(tensor.dtype)}")
    if len(tensor.shape) > MAX_RANK:
        raise ProgramError(f"{name} has more than {MAX_RANK} axes")
    if tensor.span is not None and len(tensor.span) not in (2, 2 * math.prod(tensor.shape)):
        raise ProgramError(f"{name} has an impossible range")
    if tensor.encoding and not is_encoding(tensor.dtype, *tensor.encoding):
        raise ProgramError(f"{name} has an impossible scale or zero point")
    if any(size < 0 for size in tensor.shape):
        raise ProgramError(f"{name} has a negative size")
    if math.prod(size or 1 for size in tensor.shape) * item_bytes(tensor.dtype) > MAX_MEMORY_BYTES:
        raise ProgramError(f"{name} is larger than the limit of {MAX_MEMORY_BYTES:,} bytes")


def _define(available: dict[str, TensorInfo], tensors: Iterable[TensorInfo]) -> None:
    for tensor in tensors:
        _check_tensor(tensor)
        available[tensor.name] = tensor


def _use(available: Mapping[str, TensorInfo], tensors: Iterable[TensorInfo], user: str) -> None:
    for tensor in tensors:
        _check_tensor(tensor)
        made = available.get(tensor.name)
        if made is None:
            raise ProgramError(f"{user} needs {quote(tensor.name)}, which nothing before it gives")
        if (DTYPES[made.dtype], tensor_bytes(made)) != (DTYPES[tensor.dtype], tensor_bytes(tensor)):
            raise ProgramError(f"{user} needs {quote(tensor.name)} with another size or type than it has")


def _check_kernel(machine: Machine, kernel: Kernel) -> None:
    if not kernel.code or len(kernel.code) % WORD_BYTES:
        raise ProgramError(f"a kernel's code of {len(kernel.code)} bytes is not one or more whole words")
    if not all(0 <= (origin.macs or 0) < 1 << 63 for origin in kernel.origins.values()):
        raise ProgramError("an instruction has an impossible count of MACs")
    if not all(0 <= pc < len(kernel.code) // WORD_BYTES for pc in kernel.origins):
        raise ProgramError("a layer claims an instruction outside the code")
    lengths = {CONSTANT_SEGMENT: len(kernel.constants), SCRATCH_SEGMENT: kernel.scratch_bytes}
    for is_input, bindings in ((True, kernel.inputs), (False, kernel.outputs)):
        for binding in bindings:
            check_binding(machine, kernel, binding, is_input=is_input)
            end = binding.offset + tensor_bytes(binding.tensor)
            lengths[binding.segment] = max(lengths.get(binding.segment, 0), end)
    total = len(kernel.code) + sum(lengths.values())
    if kernel.scratch_bytes < 0 or total > MAX_MEMORY_BYTES:
        raise ProgramError(f"a kernel needs more memory than the limit of {MAX_MEMORY_BYTES:,} bytes")
    _check_disjoint(kernel.inputs)


def _check_disjoint(inputs: Iterable[Binding]) -> None:
    places = sorted({(b.segment, b.offset, tensor_bytes(b.tensor), b.tensor.name) for b in inputs})
    occupied = (place for place in places if place[2])
    for (segment, offset, size, name), (next_segment, next_offset, _, next_name) in pairwise(occupied):
        if segment == next_segment and offset + size > next_offset:
            raise ProgramError(f"the inputs {quote(name)} and {quote(next_name)} overlap")


def _check_debug_data(machine: Machine, program: Program, available: Mapping[str, TensorInfo]) -> None:
    probes = [
        origin.probe
        for step in program.steps
        if isinstance(step, Kernel)
        for origin in step.origins.values()
        if origin.probe
    ]
    probed = {probe.storage for probe in probes}
    elements = {name: math.prod(tensor.shape) for name, tensor in available.items()}
    for layer in program.layers:
        if not 0 <= layer.macs < 1 << 63:
            raise ProgramError(f"layer {quote(layer.name)} has an impossible count of MACs")
        for output in layer.outputs:
            _check_tensor(output.tensor)
            count = math.prod(output.tensor.shape)
            stored = output.storage in available or output.storage in probed or not count
            if not stored or elements.setdefault(output.storage, count) != count:
                raise ProgramError(f"{quote(output.storage)} does not hold the result of {quote(layer.name)}")
    for probe in probes:
        _check_probe(machine, probe, elements.get(probe.storage, MAX_MEMORY_BYTES))


def _check_probe(machine: Machine, probe: Probe, elements: int) -> None:
    shape = probe.shape
    if not len(shape) == len(probe.strides) == len(probe.byte_strides) <= MAX_RANK:
        problem = "has strides that do not match its shape"
    elif min(shape, default=1) < 0 or math.prod(size or 1 for size in shape) > MAX_MEMORY_BYTES:
        problem = "has an impossible shape"
    elif probe.segment is not None and not 0 <= probe.segment < machine.limits.segments:
        problem = "lies in a segment that does not exist"
    elif not _stays_within(probe.offset, shape, probe.strides, elements):
        problem = "leaves its tensor"
    elif not _stays_within(
        probe.address,
        shape,
        probe.byte_strides,
        machine.arch.sram_bytes if probe.segment is None else MAX_MEMORY_BYTES,
    ):
        problem = "leaves its memory"
    else:
        return
    raise ProgramError(f"a probe of {quote(probe.storage)} {problem}")


def _stays_within(start: int, shape: Sequence[int], strides: Sequence[int], limit: int) -> bool:
    low = high = start
    for size, stride in zip(shape, strides, strict=True):
        if abs(stride) > MAX_MEMORY_BYTES:
            return False
        reach = (size - 1) * stride
        low, high = low + min(reach, 0), high + max(reach, 0)
    return 0 in shape or (low >= 0 and high < limit)
