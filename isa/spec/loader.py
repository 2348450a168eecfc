"""Reads a specification, checks it, and resolves it for one architecture."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tilewright.isa.machine import WORD_BITS, Field, InstructionSpec, Limits, Machine, Unit
from tilewright.isa.spec.architecture import resolve_architecture
from tilewright.isa.spec.context import SpecContext, require_names
from tilewright.isa.spec.digest import machine_digest
from tilewright.isa.spec.hardware_contract import HEADER_FIELDS, PATCH_FIELDS, UNITS
from tilewright.isa.spec.instructions import InstructionResolver
from tilewright.isa.spec.overlay import DEFAULT_SPEC, read_layers
from tilewright.isa.spec.registers import resolve_faults, resolve_registers
from tilewright.isa.spec.schema import Specification
from tilewright.isa.spec.yamlfile import Place

__all__ = ["DEFAULT_SPEC", "generation_with_identity", "load_machine", "read_specification"]


def load_machine(
    arch: str | Path | None = None, *, settings: Sequence[str] = (), spec: str | Path | None = None
) -> Machine:
    """The machine of `--arch`, `--set KEY=VALUE` and `--spec`. Raises InputError for a mistake in any."""
    layers = read_layers(spec or DEFAULT_SPEC)
    entries, root = layers.spec, layers.root
    context = SpecContext(entries, root, resolve_architecture(entries, root, arch, settings))
    require_names(entries.units, UNITS, root / "units", only=True)
    units = {
        name: Unit(name, i, unit.overlaps, unit.doc) for i, (name, unit) in enumerate(entries.units.items())
    }
    header = _header(context)
    resolver = InstructionResolver(context, header)
    instructions = resolver.instructions()
    registers = resolve_registers(context)
    limits = Limits(**dict(entries.limits))
    machine = Machine(
        arch=context.arch,
        limits=replace(limits, queue_depth=context.arch.queue_depth or limits.queue_depth),
        units=units,
        enums=entries.enums,
        header=header,
        patch=_patch(context, instructions),
        instructions=instructions,
        drain=resolver.drain(instructions),
        drain_text=entries.drain,
        float_drain=resolver.float_drain(instructions),
        float_drain_text=entries.float_drain or "",
        faults=resolve_faults(
            context, registers, unpacks=any(s.action == "unpack" for s in instructions.values())
        ),
        registers=registers,
        counters=context.counters,
        digest="",
        functions_text=entries.functions,
    )
    machine = replace(machine, digest=machine_digest(machine))
    if not layers.added:
        return machine
    from tilewright.isa.spec.overlay_usage import extend

    return extend(machine, layers, context)


def read_specification(path: str | Path | None = None) -> tuple[Specification, Place]:
    """A file's entries, with those of all that it extends, and the place from which they can be blamed."""
    layers = read_layers(path or DEFAULT_SPEC)
    return layers.spec, layers.root


def generation_with_identity(identity: int) -> str | None:
    names = read_specification()[0].generations
    return next((name for name in names if load_machine(name).identity == identity), None)


def _fixed_word(context: SpecContext, section: str, names: Sequence[str]) -> dict[str, Field]:
    place, entries = context.root / section, getattr(context.spec, section)
    require_names(entries, names, place, only=True)
    fields = context.word_fields(entries, place)
    for name, field in fields.items():
        if field.signed:
            raise (place / name).error(f"{section}.{name} cannot be signed")
    return fields


def _header(context: SpecContext) -> dict[str, Field]:
    header = _fixed_word(context, "header", HEADER_FIELDS)
    for name in ("wait", "signal"):
        if header[name].bits < len(UNITS):
            hint = f"it needs {len(UNITS)} bits"
            raise (context.root / "header" / name).error(f"{name} is too narrow to name every unit", hint)
    return header


def _patch(context: SpecContext, instructions: Mapping[str, InstructionSpec]) -> dict[str, Field]:
    patch, place = _fixed_word(context, "patch", PATCH_FIELDS), context.root / "patch"
    registers = context.spec.limits.scalar_registers
    if 1 << patch["register"].bits != registers:
        message = f"patch.register names {1 << patch['register'].bits} registers, but there are {registers}"
        raise (place / "register").error(message, "scalar_registers must be 2 to the power of its bits")
    if (patch["bits"].low, patch["bits"].high) != (1, WORD_BITS):
        raise (place / "bits").error(f"patch.bits must have `min: 1, max: {WORD_BITS}`")
    for spec in instructions.values():
        for field in spec.fields.values():
            if field.at > patch["at"].high:
                message = f"patch.at is too narrow to reach {field.name} of {spec.name}, at bit {field.at}"
                raise (place / "at").error(message, f"it needs {field.at.bit_length()} bits")
    return patch
