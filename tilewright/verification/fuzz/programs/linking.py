"""A sketch to a program with its inputs, laid out in external memory."""

from dataclasses import replace
from typing import NamedTuple

from tilewright.isa.binary.encoding import encode_all
from tilewright.isa.binary.program import CONSTANT_SEGMENT, Binding, Kernel, Program, TensorInfo
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job, Segment
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.isa.numbers import round_up
from tilewright.runtime.layout import ALIGNMENT, lay_out
from tilewright.verification.fuzz.programs.cores import deal
from tilewright.verification.fuzz.programs.data import random_bytes
from tilewright.verification.fuzz.programs.emission import emit
from tilewright.verification.fuzz.programs.events import order
from tilewright.verification.fuzz.programs.sketch import Sketch

PAGE_BYTES = 4096


class Linked(NamedTuple):
    kernel: Kernel
    program: Program
    inputs: tuple[Array, ...]
    job: Job


def link(machine: Machine, sketch: Sketch) -> Linked:
    """Segments that no instruction names are left out."""
    lines = emit(machine, {core: order(machine, block) for core, block in deal(machine, sketch).items()})
    used = {line.fields.get("segment") for line in lines}

    def data(segment: int, size: int) -> Array:
        return random_bytes(sketch.data_seed + segment, size, machine.arch.floats)

    constants = data(CONSTANT_SEGMENT, sketch.constant_bytes).tobytes() + sketch.streams
    constants = constants if CONSTANT_SEGMENT in used else b""
    code_bytes = WORD_BYTES * sum(machine.instructions[line.name].words + len(line.patches) for line in lines)
    top = sum(round_up(size, ALIGNMENT) for size in (code_bytes, len(constants), sketch.scratch_bytes))
    bindings = {}
    for segment, tensor in sorted(sketch.tensors.items()):
        if segment in used:
            info = TensorInfo(f"t{segment}", (tensor.size,), "u8", f"t{segment}")
            bindings[segment] = Binding(info, segment, (tensor.phase - top) % PAGE_BYTES)
            top += round_up(bindings[segment].offset + tensor.size, ALIGNMENT)
    for line in () if sketch.skewed else lines:
        if binding := bindings.get(line.fields.get("segment", -1)):
            line.fields["offset"] += binding.offset

    code = encode_all(machine, (line.instruction(machine) for line in lines))
    inputs = tuple(bindings.values())
    outputs = tuple(binding for binding in inputs if sketch.tensors[binding.segment].writable)
    kernel = Kernel(code, constants, sketch.scratch_bytes, inputs, outputs)
    arguments, results = (tuple(binding.tensor for binding in group) for group in (inputs, outputs))
    program = Program(machine.arch.name, machine.identity, arguments, results, (kernel,))
    arrays = {b.tensor.name: data(b.segment, b.tensor.shape[0]) for b in inputs}
    job = lay_out(machine, kernel, arrays)
    if sketch.skewed:
        segments = list(job.segments)
        for binding in inputs:
            base, length, writable = vars(segments[binding.segment]).values()
            segments[binding.segment] = Segment(base + binding.offset, length - binding.offset, writable)
        job = replace(job, segments=tuple(segments))
    return Linked(kernel, program, tuple(arrays.values()), job)
