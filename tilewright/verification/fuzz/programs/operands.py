"""Where an instruction's operands lie: their strides and bases, within given windows of memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from tilewright.isa.footprint import Footprint, footprint, footprints
from tilewright.isa.machine import Access, InstructionSpec
from tilewright.isa.spec.expression import Expr, evaluate
from tilewright.verification.fuzz.programs.data import wild_value

_FAR_BYTES, _MOST_FAR_ROWS = 256, 2
_PLACES_TRIED = 8


@dataclass(frozen=True)
class Room:
    """By space, the windows that operands lie in. Each may later move up by `slack` bytes.

    `edges` are addresses at which the hardware splits an access, so operands are drawn to lie across them.
    """

    windows: Mapping[str, Sequence[range]]
    slack: int = 0
    edges: Mapping[str, Sequence[int]] = field(default_factory=dict)

    def reach(self, space: str) -> int:
        """The most bytes from an operand's first to its last. A lone scratchpad window must hold two."""
        windows = self.windows[space]
        return min(map(len, windows)) // (2 if space == "sram" and len(windows) == 1 else 1) - self.slack


def extents(place: Footprint, slack: int = 0) -> list[range]:
    """Ranges that cover the footprint, without the gaps between rows that lie far apart."""
    starts, reach = [place.base], place.size + slack
    for count, stride in place.dims:
        if count <= _MOST_FAR_ROWS and stride > _FAR_BYTES:
            starts = [start + row * stride for start in starts for row in range(count)]
        else:
            reach += (count - 1) * stride
    return [range(start, start + reach) for start in starts]


def overlap(first: Sequence[range], second: Sequence[range]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in first for b in second)


def place_operands(rng: Random, spec: InstructionSpec, values: dict[str, int], room: Room) -> bool:
    """False if they do not fit. Fields that have no effect keep the wild values that they come with."""
    result: list[range] = []
    accesses = [a for a in spec.accesses if a.space != "accumulator" and evaluate(a.when, values)]
    for access in sorted(accesses, key=lambda access: not access.writes):
        if result and not room.slack and rng.random() < 0.15 and _in_place(spec, access, values):
            continue
        step = _element_bytes(spec, access, values) if rng.random() < 0.7 else 1
        reach = _choose_strides(rng, spec, access, values, room.reach(access.space), step)
        if reach > room.reach(access.space):
            return False
        for _ in range(_PLACES_TRIED):
            chosen = _choose_base(rng, access, values, room, reach + room.slack, step)
            if not _allows(spec, values, chosen):
                continue
            taken = extents(footprint(access, values | chosen), room.slack)
            if access.writes or access.space != "sram" or not overlap(taken, result):
                break
        else:
            return False
        values |= chosen
        result = taken if access.writes and access.space == "sram" else result
    return True


def scramble_idle_fields(
    rng: Random, spec: InstructionSpec, values: dict[str, int], names: Sequence[str]
) -> None:
    """Before placing: a stride whose count is 1, or the base of an absent operand, may be anything."""
    for name in names:
        value = wild_value(rng, spec.fields[name]) if rng.random() < 0.5 else spec.fields[name].low
        values |= {name: value} if _allows(spec, values, {name: value}) else {}


def _allows(spec: InstructionSpec, values: Mapping[str, int], changes: Mapping[str, int]) -> bool:
    rules = [rule for rule in spec.requires if not rule.variables.isdisjoint(changes)]
    return not rules or (
        all(evaluate(rule, {**values, **changes}) for rule in rules)
        and all(value <= spec.fields[name].high for name, value in changes.items())
    )


def _element_bytes(spec: InstructionSpec, access: Access, values: Mapping[str, int]) -> int:
    """An operand meets the corner values in its data only if it is aligned to them."""
    if (code := values.get(f"{access.name}_type")) is not None:
        return 1 << (code >> 1)
    return 4 if spec.needs_floats or spec.unit != "matrix" or not access.name.startswith(("a", "w")) else 1


def _is_own_field(access: Access, stride: Expr) -> bool:
    return stride.op == "var" and stride.name not in access.size.variables


def _choose_strides(
    rng: Random, spec: InstructionSpec, access: Access, values: dict[str, int], most: int, step: int
) -> int:
    """The operand's reach. Rows of a result mostly stay apart; others close up until they fit."""
    reach = evaluate(access.size, values)
    apart = access.writes and rng.random() < 0.9
    for count, stride in sorted(access.dims, key=lambda dim: _is_own_field(access, dim[1])):
        gaps = evaluate(count, values) - 1
        if gaps and _is_own_field(access, stride):
            wanted = reach + rng.choice((0, 0, 1, 5)) * step
            if not apart or gaps > most // 4:
                widest = max(most - reach, 0) // gaps
                fitting = wanted if wanted <= widest else rng.randint(0, min(widest, reach))
                wanted = rng.choice((fitting, fitting, fitting, 0, rng.randint(0, fitting))) // step * step
            values |= {stride.name: wanted} if _allows(spec, values, {stride.name: wanted}) else {}
        reach += gaps * evaluate(stride, values)
    return reach


def _choose_base(
    rng: Random, access: Access, values: Mapping[str, int], room: Room, reach: int, step: int
) -> dict[str, int]:
    """Now and then the second of two rows goes to another window, by a stride of any size."""

    def somewhere() -> int:
        window = rng.choice(room.windows[access.space])
        first, last = window.start, window.stop - reach
        edges = [edge for edge in room.edges.get(access.space, ()) if edge in window]
        if edges and rng.random() < 0.3:
            before = rng.randint(0, rng.choice((reach, evaluate(access.size, values))))
            return min(max(rng.choice(edges) - before, first), last)
        if rng.random() < 0.1:
            return rng.choice((first, last))
        return max(rng.randint(first, last) // step * step, first)

    chosen = {access.base.name: somewhere()}
    pairs = [s.name for count, s in access.dims if _is_own_field(access, s) and evaluate(count, values) == 2]
    if pairs and rng.random() < 0.15:
        low, high = sorted((chosen[access.base.name], somewhere()))
        if high - low > _FAR_BYTES:
            chosen = {access.base.name: low, rng.choice(pairs): high - low}
    return chosen


def _in_place(spec: InstructionSpec, access: Access, values: dict[str, int]) -> bool:
    """Lays an element-wise operand on the result, if the two have one shape."""
    if spec.action not in ("map", "lookup", "table") or access.name == "table":
        return False
    written = next(other for other in spec.accesses if other.writes)
    places = footprints(spec, values)
    operand, result = places[access.name], places[written.name]
    if operand.shape != result.shape or result.overlaps_itself:
        return False
    values[access.base.name] = result.base
    for (_, stride), (_, wanted) in zip(access.dims, result.dims, strict=True):
        values[stride.name] = wanted
    return True
