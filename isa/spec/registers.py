"""Resolves and checks what the host sees: registers, counters and faults."""

from collections.abc import Mapping

from tilewright.isa.machine import Fault, Register
from tilewright.isa.spec.context import SpecContext, require_names
from tilewright.isa.spec.hardware_contract import COUNTERS, FAULTS, REGISTERS, UNPACK_FAULT


def resolve_registers(context: SpecContext) -> dict[str, Register]:
    spec, table = context.spec, context.root / "registers"
    require_names(context.counters, COUNTERS, context.root / "counters")
    require_names(spec.registers, REGISTERS, table)
    counts = {"segments": spec.limits.segments, "counters": len(context.counters), None: 1}
    registers: dict[str, Register] = {}
    owners: dict[int, str] = {}
    for name, entry in spec.registers.items():
        place, count = table / name, counts[entry.count]
        if needs := REGISTERS.get(name):
            require_names(entry.fields, needs.fields, place / "fields")
            if (entry.access, entry.count) != (needs.access, needs.count):
                repeats = f"`count: {needs.count}`" if needs.count else "no count"
                raise place.error(f"the register {name} must have `access: {needs.access}` and {repeats}")
        for offset in range(entry.offset, entry.offset + count * entry.stride, entry.stride):
            if (other := owners.setdefault(offset, name)) != name:
                message = (
                    f"{name} and {other} on line {(table / other).line} both lie at offset {offset:#05x}"
                )
                raise (place / "offset").value_error(message, "move one of them")
        fields = context.word_fields(entry.fields, place / "fields")
        registers[name] = Register(name, entry.offset, entry.access, count, entry.stride, fields, entry.doc)
    return registers


def resolve_faults(
    context: SpecContext, registers: Mapping[str, Register], *, unpacks: bool
) -> dict[str, Fault]:
    table, reported_in = context.root / "faults", registers["status"].fields["fault"]
    owners: dict[int, str] = {}
    for name, entry in context.spec.faults.items():
        place = table / name / "code"
        if (other := owners.setdefault(entry.code, name)) != name:
            message = f"{name} and {other} on line {(table / other).line} both have fault code {entry.code}"
            raise place.value_error(message, "renumber one of them")
        if entry.code > reported_in.high:
            message = f"fault code {entry.code} is too wide for the {reported_in.bits} bits of status.fault"
            raise place.value_error(message)
    faults = {
        name: Fault(name, entry.code, entry.doc)
        for name, entry in context.spec.faults.items()
        if entry.needs in context.arch.features
    }
    require_names(faults, FAULTS + (UNPACK_FAULT,) * unpacks, table)
    return faults
