"""Fits an N-dimensional walk over several tiles to an instruction's three loops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from tilewright.compiler.machine.ir import Place
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import InstructionSpec


@dataclass(frozen=True)
class Loop:
    """`strides` has one entry, in bytes, for each tile."""

    count: int
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Nest:
    """One instruction's share. `row` steps by one element, or for a tile that may splat, by none."""

    addresses: tuple[int, ...]
    row: Loop
    outer: tuple[Loop, Loop]


def loops_of(places: Sequence[Place], may_merge: Callable[[Loop], bool]) -> list[Loop]:
    """From the innermost, without those of one step. One that goes on where the last ends may join it."""
    axes = [Loop(count, tuple(p.strides[axis] for p in places)) for axis, count in enumerate(places[0].shape)]
    loops: list[Loop] = []
    for axis in (axis for axis in reversed(axes) if axis.count > 1):
        if loops and axis.strides == tuple(stride * loops[-1].count for stride in loops[-1].strides):
            if may_merge(merged := Loop(loops[-1].count * axis.count, loops[-1].strides)):
                loops[-1] = merged
                continue
        loops.append(axis)
    return loops


def nests(
    places: Sequence[Place], *, may_splat: bool, longest_row: int, longest_loop: int, merge: bool = True
) -> Iterator[Nest]:
    """The tiles have one shape, and the first is written. Loops that do not fit become more instructions."""
    sizes = tuple(item_bytes(place.dtype) for place in places)

    def is_row(loop: Loop) -> bool:
        fits = [
            s == size or (may_splat and i > 0 and s == 0)
            for i, (s, size) in enumerate(zip(loop.strides, sizes, strict=True))
        ]
        return all(fits) and loop.count <= longest_row

    loops = loops_of(places, lambda merged: merge and (merged.count <= longest_loop or is_row(merged)))

    row = max(filter(is_row, loops), key=lambda loop: loop.count, default=None)
    rest = [loop for loop in loops if loop is not row]
    # Strides in instructions are never negative.
    usable = [loop for loop in rest if min(loop.strides) >= 0 and loop.count <= longest_loop]
    longest = sorted(usable, key=lambda loop: -loop.count)[:2]
    in_hardware = [loop for loop in rest if any(loop is chosen for chosen in longest)]
    unrolled = [loop for loop in reversed(rest) if all(loop is not chosen for chosen in longest)]
    first, second, *_ = (*in_hardware, *[Loop(1, (0,) * len(places))] * 2)
    for index in product(*(range(loop.count) for loop in unrolled)):
        addresses = tuple(
            place.address + sum(i * loop.strides[tile] for i, loop in zip(index, unrolled, strict=True))
            for tile, place in enumerate(places)
        )
        yield Nest(addresses, row or Loop(1, sizes), (first, second))


def copy_fields(
    spec: InstructionSpec, inside: Place, outside: Place, *, merge: bool
) -> Iterator[dict[str, int]]:
    """`inside` is in the scratchpad and `outside` in a segment."""
    assert outside.segment is not None
    size = item_bytes(inside.dtype)
    limits = {"longest_row": spec.fields["size"].high // size, "longest_loop": spec.fields["n1"].high}
    for nest in nests((inside, outside), may_splat=False, merge=merge, **limits):
        fields = {"segment": outside.segment, "size": nest.row.count * size}
        for tile, name in enumerate(("sram", "offset")):
            fields[name] = nest.addresses[tile]
            fields |= {f"{name}{level}": loop.strides[tile] for level, loop in enumerate(nest.outer, 1)}
        yield fields | {f"n{level}": loop.count for level, loop in enumerate(nest.outer, 1)}
