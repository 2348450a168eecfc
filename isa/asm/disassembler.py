"""Programs to assembly text. A kernel's listing assembles to the same code, constants and bindings."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tilewright.isa.asm.symbols import SEGMENT_NAMES, is_register_name, names_register
from tilewright.isa.binary.encoding import EncodingError, Instruction, decode, encode, length
from tilewright.isa.binary.program import Binding, HostStep, Kernel, Program, TensorInfo
from tilewright.isa.diagnostics import printable
from tilewright.isa.machine import WORD_BYTES, Field, InstructionSpec, Machine
from tilewright.isa.spec.expression import evaluate

_HEX_BYTES_PER_LINE = 48
_MAX_COMMENT = 1000
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_BUILT_IN_SEGMENTS = {number: name for name, number in SEGMENT_NAMES.items()}


class _Item(NamedTuple):
    """Words of code, and the instruction that they are, if any."""

    pc: int
    words: int
    instruction: Instruction | None


def disassemble(machine: Machine, program: Program) -> str:
    lines = [_comment(f"For {program.arch}, identity {program.identity:#010x}."), ".version 1"]
    if macs := sum(layer.macs for layer in program.layers):
        lines.append(f".macs {macs}")
    for index, step in enumerate(program.steps):
        if isinstance(step, HostStep):
            inputs, outputs = (", ".join(t.name for t in tensors) for tensors in (step.inputs, step.outputs))
            lines += ["", _comment(f"Step {index} runs on the host: {step.kind}({inputs}) -> {outputs}")]
            continue
        if len(program.steps) > 1:
            lines += ["", f".kernel {index}"]
        lines += _kernel_lines(machine, program, step)
    return "\n".join(lines) + "\n"


def format_instruction(machine: Machine, instruction: Instruction) -> str:
    """One line, without defaults. A patch that covers no whole field is noted in a comment."""
    return _format(machine, instruction, _BUILT_IN_SEGMENTS, {})


def _comment(text: str) -> str:
    return f"# {printable(text[:_MAX_COMMENT])}"


def _is_plain(name: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(name)) and name not in SEGMENT_NAMES and not is_register_name(name)


def _kernel_lines(machine: Machine, program: Program, kernel: Kernel) -> Iterator[str]:
    yield from _declarations(".input", kernel.inputs, program.inputs)
    yield from _declarations(".output", kernel.outputs, program.outputs)
    if kernel.scratch_bytes:
        yield f".scratch {kernel.scratch_bytes}"
    yield ""
    yield from _code_lines(machine, program, kernel)
    if kernel.constants:
        yield ""
    for start in range(0, len(kernel.constants), _HEX_BYTES_PER_LINE):
        yield f".data hex {kernel.constants[start : start + _HEX_BYTES_PER_LINE].hex()}  # {start:#x}"


def _declarations(keyword: str, bindings: Sequence[Binding], public: Sequence[TensorInfo]) -> Iterator[str]:
    positions = {tensor.name: index for index, tensor in enumerate(public)}
    for index, binding in enumerate(bindings):
        tensor = binding.tensor
        name = tensor.name if _is_plain(tensor.name) else json.dumps(tensor.name)
        line = (
            f"{keyword} {name} {tensor.dtype}[{','.join(map(str, tensor.shape))}] segment={binding.segment}"
        )
        if binding.offset:
            line += f" offset={binding.offset}"
        in_place = index < len(public) and public[index].name == tensor.name
        position = index if in_place else positions.get(tensor.name)
        if position is not None and public[position].label != tensor.name:
            line += f" label={json.dumps(public[position].label)}"
        if position not in (None, index):
            line += f" position={position}"
        yield line


def _segment_names(kernel: Kernel) -> dict[int, str]:
    """A segment goes by its tensor's name, unless it holds several."""
    tenants: dict[int, list[str]] = {}
    for binding in (*kernel.inputs, *kernel.outputs):
        tenants.setdefault(binding.segment, []).append(binding.tensor.name)
    own = {segment: names[0] for segment, names in tenants.items() if len(names) == 1 and _is_plain(names[0])}
    return own | _BUILT_IN_SEGMENTS


def _split(machine: Machine, code: bytes) -> Iterator[_Item]:
    pc = 0
    while pc < len(code) // WORD_BYTES:
        try:
            instruction = decode(machine, code, pc)
            item = _Item(pc, length(machine, instruction), instruction)
        except EncodingError:
            item = _Item(pc, 1, None)
        yield item
        pc += item.words


def _code_lines(machine: Machine, program: Program, kernel: Kernel) -> Iterator[str]:
    items = list(_split(machine, kernel.code))
    targets = {
        value
        for _, _, instruction in items
        if instruction
        for name, value in instruction.fields.items()
        if machine.instructions[instruction.name].fields[name].label
    }
    # The end of the code gets no label, which the data after it would claim.
    labels = {item.pc: f"L{item.pc}" for item in items if item.pc in targets}
    segments, layer = _segment_names(kernel), None
    for pc, words, instruction in items:
        origin = kernel.origins.get(pc)
        if origin and origin.layer != layer and 0 <= origin.layer < len(program.layers):
            layer = origin.layer
            yield _comment(f"Layer {layer}: {program.layers[layer].name} ({program.layers[layer].op})")
        if pc in labels:
            yield f"{labels[pc]}:"
        raw = kernel.code[pc * WORD_BYTES : (pc + words) * WORD_BYTES]
        text = _format(machine, instruction, segments, labels) if instruction else "no instruction"
        if instruction and _can_be_written(machine, instruction) and encode(machine, instruction) == raw:
            yield f"    {text}  # {pc}"
        else:
            values = (
                int.from_bytes(raw[i : i + WORD_BYTES], "little") for i in range(0, len(raw), WORD_BYTES)
            )
            yield f"    .word {', '.join(f'{value:#010x}' for value in values)}  # {pc}: {text}"


def _patched_fields(spec: InstructionSpec, instruction: Instruction) -> list[str | None]:
    """For each patch, the field in which the syntax can show it."""
    if not instruction.patches:
        return []
    places = {(f.at, f.bits): name for name, f in spec.fields.items() if not names_register(spec, name)}
    return [places.get((patch.at, patch.bits)) for patch in instruction.patches]


def _can_be_written(machine: Machine, instruction: Instruction) -> bool:
    """Whether the assembler accepts these values and puts the patches in this order."""
    spec, values = machine.instructions[instruction.name], instruction.fields
    patched = _patched_fields(spec, instruction)
    return (
        None not in patched
        and len(patched) <= machine.header["patches"].high
        and patched == sorted(patched, key=patched.index)
        and all(f.low <= values[name] <= f.high or name in patched for name, f in spec.fields.items())
        and all(evaluate(rule, values) or rule.variables.intersection(patched) for rule in spec.requires)
    )


def _format(
    machine: Machine, instruction: Instruction, segments: Mapping[int, str], labels: Mapping[int, str]
) -> str:
    spec = machine.instructions[instruction.name]
    registers: dict[str, list[str]] = {}
    notes = []
    for name, patch in zip(_patched_fields(spec, instruction), instruction.patches, strict=True):
        if name is None:
            notes.append(f"r{patch.register} is added to {patch.bits} bits at {patch.at}")
        else:
            registers.setdefault(name, []).append(f"r{patch.register}")
    # Patch words follow the order of the text, so patched fields take their places in that order.
    in_patch_order = iter(registers)
    parts = [spec.name]
    for place in spec.fields:
        field = spec.fields[next(in_patch_order) if place in registers else place]
        value = instruction.fields.get(field.name, field.default)
        if value is None or (value == field.default and field.name not in registers):
            continue
        terms = list(registers.get(field.name, ()))
        if value or not terms:
            terms.append(_value_text(spec, field, value, segments, labels))
        parts.append(f"{field.name}={'+'.join(terms).replace('+-', '-')}")
    for key, units in (("wait", instruction.wait), ("signal", instruction.signal)):
        if units:
            parts.append(f"{key}={'+'.join(unit for unit in machine.units if unit in units)}")
    return " ".join(parts) + (f"  # {'; '.join(notes)}" if notes else "")


def _value_text(
    spec: InstructionSpec, field: Field, value: int, segments: Mapping[int, str], labels: Mapping[int, str]
) -> str:
    if names_register(spec, field.name):
        return f"r{value}"
    if field.name == "segment":
        return segments.get(value, str(value))
    if field.label:
        return labels.get(value, str(value))
    if field.enum:
        return next((name for name, known in field.enum.items() if known == value), str(value))
    is_address = value > 9 and any(access.base.name == field.name for access in spec.accesses)
    return hex(value) if is_address else str(value)
