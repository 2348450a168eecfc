"""Fits an N-dimensional walk over several tiles to an instruction's three loops."""

from collections.abc import Iterator, Sequence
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


def nests(
    places: Sequence[Place], *, may_splat: bool, longest_row: int, longest_loop: int, merge: bool = True
) -> Iterator[Nest]:
    """The tiles have one shape, and the first is written. Loops that do not fit become more instructions."""
    sizes = tuple(item_bytes(place.dtype) for place in places)
    axes = [Loop(count, tuple(p.strides[axis] for p in places)) for axis, count in enumerate(places[0].shape)]

    def is_row(loop: Loop) -> bool:
        fits = [
            s == size or (may_splat and i > 0 and s == 0)
            for i, (s, size) in enumerate(zip(loop.strides, sizes, strict=True))
        ]
        return all(fits) and loop.count <= longest_row

    loops: list[Loop] = []
    for axis in (axis for axis in reversed(axes) if axis.count > 1):
        inner = loops[-1] if loops and merge else None
        if inner and axis.strides == tuple(stride * inner.count for stride in inner.strides):
            merged = Loop(inner.count * axis.count, inner.strides)
            if merged.count <= longest_loop or is_row(merged):
                loops[-1] = merged
                continue
        loops.append(axis)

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
