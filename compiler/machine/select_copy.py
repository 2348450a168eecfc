"""Instruction fields for loads and stores."""

from collections.abc import Iterator

from tilewright.compiler.machine.ir import Place
from tilewright.compiler.machine.loops import nests
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import InstructionSpec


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
