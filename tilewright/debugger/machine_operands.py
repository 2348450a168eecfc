"""An instruction's operands, as the arrays that it will read and write."""

from collections.abc import Mapping

import numpy as np

from tilewright.debugger.machine_memory import MachineMemory
from tilewright.debugger.target import UsageError, Variable
from tilewright.golden.machine.memory import window
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.dtypes import DTYPES, FLOATS, item_bytes
from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.pto.ir import Type

_FIXED_TYPES = {"value": "i32", "bias": "i32", "multipliers": "i32"}
#: The field whose type says whether each of these is a float.
_TYPED_BY = {"imm": "b_type", "low": "d_type", "high": "d_type"}
_MAX_BYTES = 1 << 26


def read_operands(machine: Machine, instruction: Instruction, memory: MachineMemory) -> dict[str, Variable]:
    """One that leaves its memory has no elements to show, and says so."""
    spec, fields, operands = machine.instructions[instruction.name], instruction.fields, {}
    for role, place in footprints(spec, fields).items():
        if place.space == "accumulator":
            continue
        name = "sram" if place.space == "sram" else f"segment{fields['segment']}"
        dtype, address = _element_type(spec, role, fields, place), f"{name}+{place.base:#x}"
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
        operands[role] = Variable(address, Type(array.shape, dtype), array, name, 0, known, origin)
    return operands


def read_fields(machine: Machine, instruction: Instruction) -> dict[str, float]:
    """Those that hold the bits of a float give its value."""
    spec, fields = machine.instructions[instruction.name], instruction.fields
    shown: dict[str, float] = dict(fields)
    for name, type_field in _TYPED_BY.items():
        if name in fields and (dtype := _named_type(spec, type_field, fields)) in FLOATS:
            kind = DTYPES[dtype if name == "imm" else "f32"]
            shown[name] = float(np.array([fields[name] % (1 << 32)], "<u4").view(kind)[0])
    return shown


def _named_type(spec: InstructionSpec, field: str, fields: Mapping[str, int]) -> str:
    names = (spec.fields[field].enum or {}) if field in fields else {}
    return next((name for name, code in names.items() if code == fields[field]), "u8")


def _element_type(spec: InstructionSpec, role: str, fields: Mapping[str, int], place: Footprint) -> str:
    field = "d_type" if role == "table" else f"{role}_type"
    if field in fields:
        dtype = _named_type(spec, field, fields)
    elif spec.action == "float_conv":
        dtype = "f32" if role == "bias" else "bf16" if fields[f"{role}_bf16"] else "f16"
    else:
        dtype = _FIXED_TYPES.get(role, "i8" if role == "shifts" or fields.get(f"{role}_signed") else "u8")
    return "u8" if place.size % item_bytes(dtype) else dtype
