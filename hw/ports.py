"""The signatures and layouts that the blocks share."""

from amaranth import Shape
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.isa import pipeline
from tilewright.isa.machine import Architecture, InstructionSpec, Machine
from tilewright.isa.spec.hardware_contract import FLOAT_ACTIONS

#: Cycles from a granted scratchpad read to its data.
READ_LATENCY = pipeline.READ_LATENCY


def address_bits(arch: Architecture) -> int:
    return (arch.sram_bytes - 1).bit_length()


def read_port(arch: Architecture) -> wiring.Signature:
    """Reads a line from any byte address. Byte i of `data` is that at `address + i`, wrapping at the top.

    `ready` is the bank's grant and depends on every port's `valid` and `address`, so drive those from
    registers. `data` holds only in the cycle `READ_LATENCY` after the handshake.
    """
    return wiring.Signature(
        {
            "valid": Out(1),
            "address": Out(address_bits(arch)),
            "ready": In(1),
            "data": In(8 * arch.line_bytes),
        }
    )


def write_layout(arch: Architecture) -> data.StructLayout:
    return data.StructLayout(
        {"address": address_bits(arch), "mask": arch.line_bytes, "data": 8 * arch.line_bytes}
    )


def write_port(arch: Architecture) -> stream.Signature:
    """Writes byte i of `data` to `address + i`, wrapping at the top, where bit i of `mask` is set."""
    return stream.Signature(write_layout(arch))


def unit_instructions(machine: Machine, unit: str) -> list[InstructionSpec]:
    """Those that reach the unit itself; its queue runs `sync`."""
    return [spec for spec in machine.instructions.values() if spec.unit == unit and spec.action != "sync"]


def with_action(machine: Machine, *actions: str) -> list[InstructionSpec]:
    return [spec for spec in machine.instructions.values() if spec.action in actions]


def float_products(machine: Machine) -> list[InstructionSpec]:
    return with_action(machine, *FLOAT_ACTIONS)


def command_layout(machine: Machine, unit: str) -> data.StructLayout:
    """A decoded instruction: `opcode`, and every field that any instruction of the unit has.

    A field that the instruction at hand lacks holds an unspecified value. The `offset` of a copy is
    a bus address by now. The sequencer has checked every range, so a unit may drop high address bits.
    """
    shapes: dict[str, Shape] = {"opcode": Shape(machine.header["opcode"].bits)}
    for spec in unit_instructions(machine, unit):
        for name, field in spec.fields.items():
            known = shapes.get(name, Shape(0))
            mixed = name in shapes and known.signed != field.signed
            shapes[name] = Shape(max(known.width, field.bits) + mixed, known.signed or field.signed)
    return data.StructLayout(shapes)


def unit_members(machine: Machine, unit: str) -> dict[str, wiring.Member]:
    """The ports of every unit.

    `retire` pulses once for each command, in order, no earlier than the cycle of its last write and
    before the cycle of the next command's first write. `command.payload` holds only until the handshake.
    """
    return {"command": In(stream.Signature(command_layout(machine, unit))), "retire": Out(1)}
