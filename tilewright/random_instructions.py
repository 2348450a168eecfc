"""Legal random instructions, made from the specification alone."""

from collections.abc import Mapping

import numpy as np

from tilewright.isa.encoding import Instruction, illegality
from tilewright.isa.expression import evaluate
from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import Field, InstructionSpec, Machine

_ATTEMPTS = 2000
# Counts that multiply an instruction's time without growing its footprint much.
_SMALL = {"kh": 3, "kw": 3, "groups": 3, "n2": 3, "n1": 4, "k0": 4, "k1": 3, "out_h": 4, "slide": 4}
_NEAR = {"pad_top": 2, "stride_y": 2, "dilation_y": 2, "skip": 2, "a_height": 7}
_WITHIN_A_LINE = ("pad_left", "stride_x", "dilation_x", "a_group")


def random_instruction(
    machine: Machine,
    rng: np.random.Generator,
    name: str,
    *,
    sram: range | None = None,
    segment_bytes: int = 4096,
    fixed: Mapping[str, int] | None = None,
) -> Instruction:
    """A small instruction with all its fields, whose result does not overlap its operands.

    Its scratchpad accesses lie in `sram`. `fixed` gives the fields that are not to be random; unless it
    says otherwise, a matrix instruction starts from zero and finishes.
    """
    spec = machine.instructions[name]
    spaces = {"sram": sram or range(machine.arch.sram_bytes), "external": range(segment_bytes)}
    given = {"start": machine.enums["start"]["zero"], "finish": 1, **(fixed or {})}
    for _ in range(_ATTEMPTS):
        values = {key: _random_value(machine, rng, spec, field) for key, field in spec.fields.items()}
        _make_results_vary(rng, spec, values)
        values |= {key: value for key, value in given.items() if key in values}
        _spread_result(rng, spec, values)
        if _place(machine, rng, spec, values, spaces) and not illegality(spec, values):
            return Instruction(name, values)
    raise ValueError(f"found no legal {name} that fits {len(spaces['sram'])} bytes")


def _random_value(machine: Machine, rng: np.random.Generator, spec: InstructionSpec, field: Field) -> int:
    line = machine.arch.line_bytes
    sizes = {name for a in spec.accesses for e in (a.size, *(c for c, _ in a.dims)) for name in e.variables}
    strides = {name for a in spec.accesses for _, stride in a.dims for name in stride.variables}
    if field.enum or field.high - field.low <= 1:
        high = field.high
    elif field.name in _SMALL or field.name in _NEAR:
        high = (_SMALL | _NEAR)[field.name]
    elif field.name in ("a_width", "entries"):
        high = 8 * line
    elif field.name in sizes or field.name in _WITHIN_A_LINE:
        high = 2 * line + 3
    elif field.name in strides:
        high = 6 * line
    elif rng.random() < 0.2:
        return int(rng.choice([field.low, field.high, max(field.low, 0)]))
    else:
        return int(rng.integers(field.low, field.high + 1)) >> int(rng.integers(field.bits)) or field.low
    return int(rng.integers(field.low, max(min(high, field.high), field.low) + 1))


def _make_results_vary(rng: np.random.Generator, spec: InstructionSpec, values: dict[str, int]) -> None:
    """Random bounds mostly clamp every result to one value, which would hide faults before the clamp."""
    if spec.needs_floats and {"low", "high"} <= values.keys() and rng.random() < 0.8:
        values |= {key: spec.fields[key].default or 0 for key in ("low", "high")}
    if {"low", "high", "shift"} <= values.keys() and not spec.needs_floats and rng.random() < 0.8:
        values["low"], values["high"] = spec.fields["low"].low, spec.fields["high"].high
        values["shift"] = min(int(rng.integers(28, 42)), spec.fields["shift"].high)
        for key in values.keys() & {"multiplier", "b_multiplier"}:
            values[key] = int(rng.integers(1 << 30, 1 << 31)) * int(rng.choice([1, 1, 1, -1]))


def _spread_result(rng: np.random.Generator, spec: InstructionSpec, values: dict[str, int]) -> None:
    """Mostly keeps the rows of the result apart, so that the final memory shows all of them."""
    for access in spec.accesses:
        if access.writes and access.space != "accumulator" and rng.random() < 0.9:
            reach = evaluate(access.size, values)
            for count, stride in sorted(access.dims, key=lambda dim: dim[1].op == "var"):
                if stride.op == "var":
                    values[stride.name] = reach + int(rng.choice([0, 0, 1, 5]))
                reach += (evaluate(count, values) - 1) * evaluate(stride, values)


def _place(
    machine: Machine,
    rng: np.random.Generator,
    spec: InstructionSpec,
    values: dict[str, int],
    spaces: Mapping[str, range],
) -> bool:
    """Chooses every base address; False if the accesses do not fit or the result overlaps an operand."""
    shapes = footprints(spec, values)
    for access in spec.accesses:
        if place := shapes.get(access.name):
            if access.space == "accumulator":
                if place.end > machine.arch.accumulator_rows:
                    return False
                continue
            space, reach = spaces[access.space], place.end - place.base
            if reach > len(space):
                return False
            values[access.base.name] = _random_base(machine, rng, space, reach)
    places = list(footprints(spec, values).values())
    return not any(a is not b and a.writes and _collide(a, b) for a in places for b in places)


def _random_base(machine: Machine, rng: np.random.Generator, space: range, reach: int) -> int:
    base = int(rng.integers(space.start, space.stop - reach + 1))
    if rng.random() < 0.3:  # Across the end of a bank, or at an end of the space.
        bank = machine.arch.bank_bytes
        base = round(base / bank) * bank - int(rng.integers(reach + 1))
    return min(max(base, space.start), space.stop - reach)


def _collide(a: Footprint, b: Footprint) -> bool:
    return a.space == b.space and a.base < b.end and b.base < a.end
