"""An instruction's operands, as the arrays that it will read and write."""

from collections.abc import Mapping

import numpy as np

from tilewright.debugger.machine_memory import MachineMemory
from tilewright.debugger.target import UsageError, Variable
from tilewright.golden.memory import window
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.encoding import Instruction
from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import Machine
from tilewright.isa.pto.typed import Type

_FIXED_TYPES = {"value": "i32", "bias": "i32", "multipliers": "i32"}
_MAX_BYTES = 1 << 26


def read_operands(machine: Machine, instruction: Instruction, memory: MachineMemory) -> dict[str, Variable]:
    """One that leaves its memory has no elements to show, and says so."""
    fields, operands = instruction.fields, {}
    for role, place in footprints(machine.instructions[instruction.name], fields).items():
        if place.space == "accumulator":
            continue
        name = "sram" if place.space == "sram" else f"segment{fields['segment']}"
        dtype, address = _element_type(machine, role, fields, place), f"{name}+{place.base:#x}"
        try:
            data = memory.find(name).array
        except UsageError:
            data = np.zeros(0, np.uint8)
        origin = f"{'written' if place.writes else 'read'}, byte strides {list(place.strides)}"
        if place.end > data.size or not 0 < np.prod(place.shape, dtype=float) <= _MAX_BYTES:
            origin += f"; shape {list(place.shape)} ends at byte {place.end:,} of {data.size:,}"
            array, known = np.zeros((), DTYPES[dtype]), np.zeros((), bool)
        else:
            array, known = np.ascontiguousarray(window(data, place)).view(DTYPES[dtype]), None
            array = array.reshape([size for size in array.shape[:-1] if size > 1] + [array.shape[-1]])
        operands[role] = Variable(address, Type("tensor", dtype, array.shape), array, name, 0, known, origin)
    return operands


def _element_type(machine: Machine, role: str, fields: Mapping[str, int], place: Footprint) -> str:
    names = {code: name for name, code in machine.enums["dtype"].items()}
    field = "d_type" if role == "table" else f"{role}_type"
    if field in fields:
        dtype = names.get(fields[field], "u8")
    else:
        dtype = _FIXED_TYPES.get(role, "i8" if role == "shifts" or fields.get(f"{role}_signed") else "u8")
    return "u8" if place.size % item_bytes(dtype) else dtype
