"""Instructions to words and back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tilewright.isa.machine import WORD_BITS, WORD_BYTES, Field, InstructionSpec, Machine
from tilewright.isa.spec.expression import evaluate


class EncodingError(ValueError):
    """Values that an instruction cannot hold, or words that are no instruction."""


class TruncatedError(EncodingError):
    """The words end inside an instruction."""


@dataclass(frozen=True)
class Patch:
    """Adds a scalar register to `bits` bits of the instruction, from bit `at`."""

    register: int
    at: int
    bits: int


@dataclass(frozen=True)
class Instruction:
    """An instruction by name. Fields that are left out take their defaults."""

    name: str
    fields: Mapping[str, int] = field(default_factory=dict)
    wait: frozenset[str] = frozenset()
    signal: frozenset[str] = frozenset()
    patches: tuple[Patch, ...] = ()


def extract(spec: Field, bits: int) -> int:
    value = bits >> spec.at & (1 << spec.bits) - 1
    return value - (value >> spec.bits - 1 << spec.bits) if spec.signed else value


def pack(specs: Mapping[str, Field], values: Mapping[str, int]) -> int:
    bits = 0
    for name, value in values.items():
        spec = specs[name]
        lowest = -(1 << spec.bits - 1) if spec.signed else 0
        if not lowest <= value < lowest + (1 << spec.bits):
            raise EncodingError(f"{name}={value} does not fit its {spec.bits} bits")
        bits |= (int(value) & (1 << spec.bits) - 1) << spec.at
    return bits


def with_defaults(spec: InstructionSpec, values: Mapping[str, int]) -> dict[str, int]:
    if unknown := values.keys() - spec.fields.keys():
        raise EncodingError(f"{spec.name} has no field {', '.join(sorted(unknown))}")
    complete = {name: f.default for name, f in spec.fields.items() if f.default is not None} | dict(values)
    if missing := [name for name in spec.fields if name not in complete]:
        raise EncodingError(f"{spec.name} needs {', '.join(missing)}")
    return complete


def illegality(spec: InstructionSpec, values: Mapping[str, int]) -> str | None:
    """Why the machine would refuse these field values, if it would."""
    for name, f in spec.fields.items():
        if not f.low <= values[name] <= f.high:
            return f"{name}={values[name]} is outside {f.low}..{f.high}"
    for rule in spec.requires:
        if not evaluate(rule, values):
            involved = ", ".join(f"{name}={values[name]}" for name in sorted(rule.variables))
            return f"{involved} cannot go together"
    return None


def encode(machine: Machine, instruction: Instruction) -> bytes:
    """Any values that fit their bits encode, legal or not, so that faults can be tested."""
    spec = machine.instructions[instruction.name]
    header = {
        "opcode": spec.opcode,
        "wait": sum(1 << machine.units[unit].index for unit in instruction.wait),
        "signal": sum(1 << machine.units[unit].index for unit in instruction.signal),
        "patches": len(instruction.patches),
    }
    bits = pack(machine.header, header) | pack(spec.fields, with_defaults(spec, instruction.fields))
    patches = (pack(machine.patch, vars(patch)) for patch in instruction.patches)
    return bits.to_bytes(spec.words * WORD_BYTES, "little") + b"".join(
        word.to_bytes(WORD_BYTES, "little") for word in patches
    )


def encode_all(machine: Machine, instructions: Iterable[Instruction]) -> bytes:
    return b"".join(encode(machine, instruction) for instruction in instructions)


def length(machine: Machine, instruction: Instruction) -> int:
    """The instruction's length in words."""
    return machine.instructions[instruction.name].words + len(instruction.patches)


def decode(machine: Machine, code: bytes, pc: int, registers: Sequence[int] | None = None) -> Instruction:
    """The instruction at word `pc`. Given the scalar registers, its fields have the patches applied."""

    def words(start: int, count: int) -> int:
        if (start + count) * WORD_BYTES > len(code):
            raise TruncatedError(f"the program ends before word {start + count - 1}")
        return int.from_bytes(code[start * WORD_BYTES : (start + count) * WORD_BYTES], "little")

    header = {name: extract(f, words(pc, 1)) for name, f in machine.header.items()}
    spec = machine.by_opcode.get(header["opcode"])
    if spec is None:
        raise EncodingError(f"unknown opcode {header['opcode']:#04x}")
    bits = words(pc, spec.words)
    patches = []
    for index in range(header["patches"]):
        word = words(pc + spec.words + index, 1)
        patch = Patch(**{name: extract(f, word) for name, f in machine.patch.items()})
        if not 1 <= patch.bits <= WORD_BITS or patch.at + patch.bits > spec.words * WORD_BITS:
            raise EncodingError(f"patch {index} lies outside its instruction")
        if registers is not None:
            mask = (1 << patch.bits) - 1 << patch.at
            bits = bits & ~mask | (bits & mask) + (registers[patch.register] << patch.at) & mask
        patches.append(patch)

    # The header counts as it was fetched: patching it changes nothing.
    def units(mask: int) -> frozenset[str]:
        return frozenset(name for name, unit in machine.units.items() if mask >> unit.index & 1)

    values = {name: extract(f, bits) for name, f in spec.fields.items()}
    return Instruction(spec.name, values, units(header["wait"]), units(header["signal"]), tuple(patches))
