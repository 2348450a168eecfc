"""Legal random instructions, made from the specification alone."""

from collections.abc import Mapping
from random import Random

import numpy as np

from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.errors import InputError
from tilewright.isa.footprint import footprints
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.spec.expression import evaluate
from tilewright.verification.fuzz.programs.fields import (
    aim_at_the_input,
    random_fields,
    random_value,
    roles_of,
    rough_cycles,
)
from tilewright.verification.fuzz.programs.operands import Room, place_operands, scramble_idle_fields

_ATTEMPTS = 2000
_ATTEMPTS_AT_ONE_SHAPE = 40
_BENCH_CYCLES = 400
# These cost no time, and with less of them more results are padding or a table's last entry.
_EXTENTS = ("a_width", "a_height", "entries")
# A matrix instruction takes at least one pass, and a pass as many cycles as the array has rows.
_LEAST_PASSES = 2


def legal_fields(
    machine: Machine,
    rng: Random,
    spec: InstructionSpec,
    room: Room,
    cycles: int,
    fixed: Mapping[str, int],
    *,
    at_most: Mapping[str, int] | None = None,
    stretch: str | None = None,
) -> dict[str, int]:
    """Fields for about `cycles` of work at most, whose result overlaps no operand unless it may.

    `fixed` are not random, and the counts `at_most` fall short only to fit. The count `stretch` is as large
    as fits, at the cost of all the others.
    """
    roles, cycles = roles_of(machine, spec.name), max(cycles, _LEAST_PASSES * machine.arch.rows)
    fixed = {name: value for name, value in fixed.items() if name in spec.fields}
    counts = [name for name in roles.counts if name not in fixed]
    for attempt in range(_ATTEMPTS):
        if attempt % _ATTEMPTS_AT_ONE_SHAPE == 0:
            values = random_fields(machine, rng, spec)
            if stretch:
                values |= {name: spec.fields[name].low for name in counts}
                values[stretch] = spec.fields[stretch].high
            values |= {name: min(most, spec.fields[name].high) for name, most in (at_most or {}).items()}
            values |= fixed
        if not _obey_rules(machine, rng, spec, values, fixed, stretch):
            continue
        if any(values[name] > most for name, most in (at_most or {}).items()):
            continue
        excess = _excess(machine, spec, values, cycles)
        if excess <= 1:
            scramble_idle_fields(rng, spec, values, [*roles.bases, *roles.strides])
            if place_operands(rng, spec, values, room):
                aim_at_the_input(rng, spec, values)
                return values | fixed
        while large := [name for name in counts if values[name] > spec.fields[name].low]:
            name = rng.choice([name for name in large if name not in _EXTENTS] or large)
            values[name] = max(values[name] // 2, spec.fields[name].low)
            if (excess := excess / 2) <= 1:
                break
    raise InputError(f"found no legal {spec.name} for {machine.arch.name}; are its rules too narrow?")


def _obey_rules(
    machine: Machine,
    rng: Random,
    spec: InstructionSpec,
    values: dict[str, int],
    fixed: Mapping[str, int],
    stretch: str | None,
) -> bool:
    """Draws the fields of a broken rule again, keeping a stretched count near where it is."""
    for _ in range(_ATTEMPTS_AT_ONE_SHAPE):
        broken = next((rule for rule in spec.requires if not evaluate(rule, values)), None)
        if broken is None:
            return True
        loose = sorted(broken.variables - fixed.keys())
        for name in [name for name in loose if name != stretch] or loose:
            field = spec.fields[name]
            nearby = max(values[name] - 1, field.low)
            values[name] = nearby if name == stretch else random_value(machine, rng, spec, field)
    return False


def _excess(machine: Machine, spec: InstructionSpec, values: Mapping[str, int], cycles: int) -> float:
    """Above 1, there is too much work, too much data to load first, or too many sums."""
    places, arch = footprints(spec, values), machine.arch
    loading = max((place.size for place in places.values()), default=0) // (4 * arch.bus_bytes)
    sums = places["sums"].end / arch.accumulator_rows if "sums" in places else 0
    return max(rough_cycles(machine, values, places) / cycles, loading / cycles, sums)


def random_instruction(
    machine: Machine,
    rng: np.random.Generator,
    name: str,
    *,
    sram: range | None = None,
    segment_bytes: int = 4096,
    fixed: Mapping[str, int] | None = None,
) -> Instruction:
    """One instruction for a unit's testbench, with its scratchpad accesses in `sram`.

    Unless `fixed` says otherwise, a matrix instruction starts from zero and finishes.
    """
    arch = machine.arch
    windows = {"sram": [sram or range(arch.sram_bytes)], "external": [range(segment_bytes)]}
    room = Room(windows, edges={"sram": range(0, arch.sram_bytes, arch.bank_bytes)})
    given = {"start": machine.enums["start"]["zero"], "finish": 1, **(fixed or {})}
    draws = Random(int(rng.integers(1 << 62)))
    return Instruction(
        name, legal_fields(machine, draws, machine.instructions[name], room, _BENCH_CYCLES, given)
    )
