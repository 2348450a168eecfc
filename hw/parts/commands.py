"""Decodes a unit's command without knowing any instruction's name."""

from collections.abc import Iterable

from amaranth import Const, Mux, Value
from amaranth.lib import data

from tilewright.hw.parts.logic import any_of
from tilewright.isa.machine import InstructionSpec


def is_one_of(command: data.View, specs: Iterable[InstructionSpec]) -> Value:
    return any_of(command.opcode == spec.opcode for spec in specs)


def field_or(command: data.View, specs: Iterable[InstructionSpec], name: str, otherwise: int) -> Value:
    """The field if the command is one of `specs` and has it, else `otherwise`."""
    owners = [spec for spec in specs if name in spec.fields]
    return Mux(is_one_of(command, owners), command[name], otherwise) if owners else Const(otherwise)


def unless(command: data.View, specs: Iterable[InstructionSpec], name: str) -> Value:
    """The field, but 0 if the command is one of `specs`."""
    lacking, field = list(specs), optional_field(command, name)
    return Mux(is_one_of(command, lacking), 0, field) if lacking else field


def optional_field(command: data.View, name: str) -> Value:
    """A field that matters only to some instructions, which a specification may leave out."""
    return command[name] if name in command.shape().members else Const(0)
