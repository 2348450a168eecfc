"""Writes the C header of a machine."""

import re
import textwrap
from collections.abc import Mapping

from tilewright.isa.binary import program, twx
from tilewright.isa.errors import InputError
from tilewright.isa.machine import CIRCUMSTANCES, WORD_BYTES, Field, Machine


def c_header(machine: Machine) -> str:
    """C99 macros for all that a driver or an encoder needs. Each name starts with `TW_`."""
    header = _Header()
    _identity(header, machine)
    _twx_format(header)
    _registers(header, machine)
    _encodings(header, machine)
    title = _comment(f"Tilewright {machine.arch.name}. Written by `tilewright generate`; do not edit.")
    return "\n".join([title, "#ifndef TILEWRIGHT_H", "#define TILEWRIGHT_H", *header.lines, "", "#endif", ""])


def _comment(text: str) -> str:
    """Nothing in the text can end the comment, open another, splice lines or form a trigraph."""
    plain = re.sub(r"[^ -\[\]-~]", " ", text)
    plain = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)
    return "/* " + "\n   ".join(textwrap.wrap(plain, 104)) + " */"


class _Header:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: set[str] = set()

    def section(self, text: str) -> None:
        self.lines += ["", _comment(text)]

    def define(self, name: str, value: int | str, doc: str = "", *, parameters: str = "") -> None:
        macro = f"TW_{name.replace('.', '_').upper()}"
        if macro in self._names:
            raise InputError(f"two names in the specification both give the C macro {macro}; rename one")
        self._names.add(macro)
        line = f"#define {macro}{parameters} {f'{value}u' if isinstance(value, int) else value}"
        self.lines.append(f"{line} {_comment(doc)}" if doc.strip() else line)

    def each(self, kind: str, numbers: Mapping[str, int]) -> None:
        calls = "".join(f'\\\n    X({number}u, "{name}") ' for name, number in numbers.items())
        self.define(f"each_{kind}", calls.rstrip(), parameters="(X)")

    def positions(self, prefix: str, fields: Mapping[str, Field], *, masks: bool = False) -> None:
        for name, field in fields.items():
            self.define(f"{prefix}_{name}_at", field.at, field.doc if masks else "")
            self.define(f"{prefix}_{name}_bits", field.bits)
            if masks:
                self.define(f"{prefix}_{name}_mask", f"{(1 << field.bits) - 1 << field.at:#010x}u")


def _identity(header: _Header, machine: Machine) -> None:
    arch = machine.arch
    header.section("Identity and sizes.")
    name = "".join(
        chr(b) if re.fullmatch(rb"[\w.+= -]", bytes([b])) else f"\\{b:03o}" for b in arch.name.encode()
    )
    header.define("arch_name", f'"{name}"')
    header.define("identity", f"{machine.identity:#010x}u", "What the identity register reads.")
    sizes = {key: value for key, value in vars(arch).items() if key not in CIRCUMSTANCES}
    sizes |= {key: getattr(arch, key) for key in ("macs", "line_bytes", "bank_bytes", "accumulator_rows")}
    for key, value in (sizes | vars(machine.limits)).items():
        header.define(key, int(value))
    header.section("Segments with a fixed use.")
    header.define("program_segment", program.PROGRAM_SEGMENT)
    header.define("constant_segment", program.CONSTANT_SEGMENT)
    header.define("scratch_segment", program.SCRATCH_SEGMENT)
    header.define("first_tensor_segment", program.FIRST_TENSOR_SEGMENT)


def _twx_format(header: _Header) -> None:
    header.section("The .twx format.")
    magic = "".join(f"\\{byte:03o}" for byte in twx.MAGIC)
    header.define("twx_magic", f'"{magic}"')
    header.define("twx_magic_bytes", len(twx.MAGIC))
    header.define("twx_version", twx.FORMAT_VERSION)
    header.define("twx_state_version", twx.STATE_VERSION, "Of a file with a state record after its header.")
    header.define("twx_checked_from", twx.CHECKED_FROM, "The CRC-32 covers the file from this byte on.")
    header.define("twx_alignment", twx.ALIGNMENT, "Of code, constants and payloads.")
    header.define("twx_code_word_bytes", WORD_BYTES)
    header.define("twx_max_steps", twx.MAX_STEPS)
    header.define("twx_kind_kernel", twx.KERNEL_STEP)
    header.define("twx_kind_host", twx.HOST_STEP)
    for record, layout in twx.record_layouts().items():
        header.section(f"A .twx {record}: its size, and the byte offset of each little-endian 32-bit field.")
        header.define(f"twx_{record}_size", layout.size)
        for name, offset in layout.offsets.items():
            header.define(f"twx_{record}_{name}", offset)


def _registers(header: _Header, machine: Machine) -> None:
    for name, register in machine.registers.items():
        header.section(f"Register {name} ({register.access}). {register.doc}")
        if register.count > 1:
            offset = f"({register.offset:#05x}u + {register.stride}u * (i))"
            header.define(f"reg_{name}", offset, parameters="(i)")
            header.define(f"reg_{name}_count", register.count)
        else:
            header.define(f"reg_{name}", f"{register.offset:#05x}u")
        header.positions(name, register.fields, masks=True)
    header.section("Counters: indices for TW_REG_COUNTER.")
    for index, (name, doc) in enumerate(machine.counters.items()):
        header.define(f"counter_{name}", index, doc)
    header.section("Fault codes.")
    for name, fault in machine.faults.items():
        header.define(f"fault_{name}", fault.code, fault.doc)
    header.section("X(number, name) for every counter, and for every fault.")
    header.each("counter", {name: index for index, name in enumerate(machine.counters)})
    header.each("fault", {name: fault.code for name, fault in machine.faults.items()})


def _encodings(header: _Header, machine: Machine) -> None:
    header.section("The first word of every instruction.")
    header.positions("header", machine.header, masks=True)
    header.section("Patch words.")
    header.positions("patch", machine.patch, masks=True)
    header.section("Units: bit numbers in wait and signal.")
    for name, unit in machine.units.items():
        header.define(f"unit_{name}", unit.index, unit.doc)
    header.section("Named field values.")
    for enum, codes in machine.enums.items():
        for name, code in codes.items():
            header.define(f"{enum}_{name}", code)
    for name, spec in machine.instructions.items():
        header.section(f"{name}: {spec.doc}")
        header.define(f"op_{name}", f"{spec.opcode:#04x}u")
        header.define(f"words_{name}", spec.words)
        header.positions(f"field_{name}", spec.fields)
