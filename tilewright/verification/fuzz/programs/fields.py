"""Random values for an instruction's fields, by the part that each plays in its accesses."""

import math
from collections.abc import Mapping
from functools import lru_cache
from random import Random
from typing import NamedTuple

from tilewright.compiler.machine.packing import Code
from tilewright.isa.footprint import Footprint
from tilewright.isa.machine import Field, InstructionSpec, Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS
from tilewright.verification.fuzz.programs.data import float_value, wild_value

# What moves a matrix instruction's window over its input, which no access describes.
_ROW_STEPS = ("pad_top", "stride_y", "dilation_y")
_BYTE_STEPS = ("pad_left", "stride_x", "dilation_x", "a_group")
_POSITION_STEPS = ("slide", "skip")
# Enough for several bursts.
_LONG_ROW_BUS_WORDS = 40


class Roles(NamedTuple):
    """Names of fields. `counts` includes `sizes`. Any bits are legal in a `free` one, and cost no time."""

    bases: tuple[str, ...]
    strides: tuple[str, ...]
    sizes: tuple[str, ...]
    counts: tuple[str, ...]
    free: tuple[str, ...]


@lru_cache(maxsize=1024)
def roles_of(machine: Machine, name: str) -> Roles:
    spec = machine.instructions[name]
    accesses = spec.accesses
    bases = {name for a in accesses for name in a.base.variables}
    strides = {stride.name for a in accesses for _, stride in a.dims if stride.op == "var"}
    sizes = {name for a in accesses for name in a.size.variables}
    counts = sizes | {name for a in accesses for count, _ in a.dims for name in count.variables}
    bound = {name for rule in (*spec.requires, *(a.when for a in accesses)) for name in rule.variables}
    bound |= {*bases, *strides, *counts, *_POSITION_STEPS, "segment", "rd", "count", "core"}
    bound |= set(Code._fields) if spec.action == "unpack" else set()
    numbers = {n: f for n, f in spec.fields.items() if not f.enum and not f.label and f.bits > 1}
    free = {n for n, f in numbers.items() if f.high - f.low + 1 == 1 << f.bits} - bound
    groups = (bases, strides - counts, sizes, counts, free if spec.action != "sync" else set())
    return Roles(*(tuple(name for name in numbers if name in group) for group in groups))


def random_fields(machine: Machine, rng: Random, spec: InstructionSpec) -> dict[str, int]:
    """All of them, though the bases and strides are yet to be chosen."""
    values = {name: random_value(machine, rng, spec, field) for name, field in spec.fields.items()}
    _make_results_vary(rng, spec, values)
    if spec.action in MATRIX_ACTIONS and rng.random() < 0.1:
        _step_in_from_afar(rng, spec, values)
    if "stack" in values or "pair" in values:
        _share_passes(machine, rng, spec, values)
    return values


def random_value(machine: Machine, rng: Random, spec: InstructionSpec, field: Field) -> int:
    name, arch, roles = field.name, machine.arch, roles_of(machine, spec.name)
    line, matrix = arch.line_bytes, spec.action in MATRIX_ACTIONS
    if field.enum or field.high - field.low <= 1:
        return rng.randint(field.low, field.high)
    if name in ("a_width", "entries"):
        value = rng.randint(1, 8 * line)
    elif name in roles.sizes and "segment" in spec.fields and rng.random() < 0.3:
        value = rng.randint(1, _LONG_ROW_BUS_WORDS * arch.bus_bytes)
    elif name == "a_height":
        value = rng.randint(1, 7)
    elif name in roles.sizes or name == "run":
        edge = rng.choice((line, arch.rows, arch.bus_bytes, 2 * line)) + rng.randint(-1, 1)
        most = min(field.high, 2 * line + 3)
        value = rng.choice((rng.randint(1, 3), edge, rng.randint(1, most), rng.randint(1, 3 * most)))
    elif name == "ak0" and field.high == line:
        value = rng.randint(0, line >> rng.randrange(3))
    elif name in roles.counts:
        value = rng.choice((1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 9))
    elif matrix and name in (*_ROW_STEPS, *_POSITION_STEPS, *_BYTE_STEPS) and rng.random() < 0.95:
        value = rng.choice((0, 1, 1, rng.randint(0, line + 3 if name in _BYTE_STEPS else 3)))
        value <<= spec.needs_floats and name in _BYTE_STEPS and rng.random() < 0.9
    elif spec.needs_floats and field.bits == 32 and rng.random() < 0.7:
        value = float_value(rng, field)
    else:
        value = wild_value(rng, field)
    return min(max(value, field.low), field.high)


def aim_at_the_input(rng: Random, spec: InstructionSpec, v: dict[str, int]) -> None:
    """Once the counts are settled: a matrix instruction should seldom see nothing but padding."""
    if spec.action not in MATRIX_ACTIONS or rng.random() < 0.1:
        return
    last_row = (v["out_h"] - 1) * v["stride_y"] + (v["kh"] - 1) * v["dilation_y"]
    run = v["n"] if "slide" in v else v["run"]
    last_byte = (v["out_w"] - 1) * v["stride_x"] + (v["kw"] - 1) * v["dilation_x"] + run - 1
    for padding, last in (("pad_top", last_row), ("pad_left", last_byte)):
        if v[padding] > last:
            v[padding] = rng.randint(0, last // 2) & ~int(spec.needs_floats)


def rough_cycles(machine: Machine, values: Mapping[str, int], places: Mapping[str, Footprint]) -> int:
    """Only to keep instructions cheap."""
    arch = machine.arch
    widths = {"sram": arch.line_bytes, "external": arch.bus_bytes, "accumulator": 1}
    cycles = {name: math.prod(p.shape[:-1]) * ceil_div(p.size, widths[p.space]) for name, p in places.items()}
    if "out_w" in values:
        passes = values["groups"] * values["kh"] * values["kw"] * ceil_div(values["run"], arch.rows)
        slots = values["out_h"] * values["out_w"] * values.get("slide", 1)
        return max(passes * max(slots, arch.rows), cycles.get("d", 0))
    if "n0" in values:
        lanes = 1 if "entries" in values else arch.vector_lanes
        rows = max(math.prod(place.shape[:-1]) for place in places.values())
        return rows * ceil_div(values["n0"], lanes)
    return max(cycles.values(), default=0)


def _make_results_vary(rng: Random, spec: InstructionSpec, values: dict[str, int]) -> None:
    """Random bounds and shifts mostly give one value for every result, which hides faults before them."""
    fields = spec.fields
    if spec.action == "lookup" and rng.random() < 0.7:
        entries = min(rng.randint(200, 480) >> (values["d_type"] >> 1), fields["entries"].high)
        values |= {"a_type": fields["a_type"].low + rng.randrange(2), "entries": entries}
    if not {"low", "high"} <= values.keys() or rng.random() < 0.15:
        return
    if spec.needs_floats:
        values |= {key: fields[key].default or 0 for key in ("low", "high")}
        return
    bits = rng.choice((31, 31, 31, rng.randint(6, 20)))
    wanted = {"low": -rng.randint(1 << bits - 1, 1 << bits), "high": rng.randrange(1 << bits - 1, 1 << bits)}
    wanted |= {"shift": rng.randint(28, 42), "b_shift": rng.randint(30, 36), "zero": rng.randint(-40, 40)}
    if "b_type" in fields and "multiplier" not in fields:
        wanted["shift"] = rng.randint(1, 8 + (8 << (values["b_type"] >> 1)))  # `b` is the multiplier.
    if rng.random() < 0.4:
        wanted["per_channel"] = 0
    for key in ("multiplier", "b_multiplier"):
        wanted[key] = rng.randrange(1 << 30, 1 << 31) * rng.choice((1, 1, 1, -1))
    for key, value in wanted.items():
        if key in fields:
            values[key] = min(max(value, fields[key].low), fields[key].high)


def _share_passes(machine: Machine, rng: Random, spec: InstructionSpec, v: dict[str, int]) -> None:
    """Random fields seldom obey the rules for a `stack` or a `pair`."""
    if "stack" in v and rng.random() < 0.7:
        v |= {"stack": rng.randint(2, spec.fields["stack"].high), "kh": rng.randint(1, 2 * v["stack"] + 1)}
        v["stride_y"], v["dilation_y"] = rng.choice(((1, 1), (1, 1), (2, 1), (2, 2), (v["stride_y"],) * 2))
        v |= {"pad_top": rng.randint(0, 2) * min(v["dilation_y"], 9), "out_w": rng.randint(2, 6)}
        v |= {"slide": rng.randint(1, 2)} if "slide" in v else {}
    if v.get("pair") and rng.random() < 0.7:
        n, taps = machine.arch.cols // 2, range(3, spec.fields["run"].high + 1, 2)
        v |= {"n": n, "stride_x": n, "d_x": n << (v["d_type"] >> 1), "groups": 1, "slide": 1, "skip": 0}
        v |= {"run": rng.choice(taps or [1]), "out_w": 2 * rng.randint(1, 4)}


def _step_in_from_afar(rng: Random, spec: InstructionSpec, values: dict[str, int]) -> None:
    """A huge padding and an equal step meet the input again, so the high bits of both show in the result."""
    padding, *steps = rng.choice((_ROW_STEPS, _BYTE_STEPS))
    step = rng.choice(steps)
    values[step] = wild_value(rng, spec.fields[step])
    values[padding] = min(values[step], spec.fields[padding].high)
