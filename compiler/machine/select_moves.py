"""Instructions for a copy within the scratchpad: row by row, as a gather or as a transposition."""

from collections.abc import Iterator, Sequence

from tilewright.compiler.machine.ir import Place
from tilewright.compiler.machine.nests import Loop, loops_of, nests
from tilewright.compiler.machine.select_vector import RAW_TYPES, Fields, as_raw, map_fields
from tilewright.compiler.plan.cost import VECTOR_LATENCY
from tilewright.golden.timing.rates import busy_cycles
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import InstructionSpec, Machine

Selection = tuple[InstructionSpec, list[Fields]]


def select_move(machine: Machine, spec: InstructionSpec, result: Place, source: Place) -> Selection:
    """`spec` is the plain copy."""
    places = as_raw(result), as_raw(source)
    choices = [(spec, list(_by_rows(machine, spec, *places))), *_permutations(machine, spec, places)]
    return min(
        choices, key=lambda each: sum(busy_cycles(machine.arch, each[0], f) + VECTOR_LATENCY for f in each[1])
    )


def _by_rows(machine: Machine, spec: InstructionSpec, result: Place, source: Place) -> Iterator[Fields]:
    """In the widest elements that the rows allow."""
    for fields in map_fields(machine, spec, result, {"a": source}, {}):
        row_bytes = fields["n0"] * item_bytes(result.dtype)
        size = next(size for size in (4, 2, 1) if row_bytes % size == 0)
        if not fields.get("a_splat"):
            fields |= {"n0": row_bytes // size, **_types(machine, size)}
        yield fields


def _permutations(machine: Machine, plain: InstructionSpec, places: Sequence[Place]) -> Iterator[Selection]:
    """Both lay pieces side by side, so need a loop that does. A piece is adjacent on both sides."""
    line, piece = machine.arch.line_bytes, item_bytes(places[0].dtype)
    loops = loops_of(places, lambda merged: merged.count <= plain.fields["n1"].high)
    for row in [loop for loop in loops if loop.strides == (piece, piece)][:1]:
        piece, loops = piece * row.count, [loop for loop in loops if loop is not row]
    across = next((loop for loop in loops if loop.strides[0] == piece and loop.strides[1] >= 0), None)
    if across is None or 2 * piece > line:
        return
    others = [loop for loop in loops if loop is not across]
    most = (line - piece) // max(across.strides) + 1
    if (spec := machine.selection.get("tw.gather")) and most > 1:
        fields = {"n0": piece, **_types(machine, 1)}
        yield spec, [fields | each for each in _in_lines(spec, places, across, most, others)]
    along = next((loop for loop in others if loop.strides[1] == piece and loop.strides[0] >= 0), None)
    if (spec := machine.selection.get("tw.transpose")) and along and piece in RAW_TYPES:
        fields = {"n0": along.count, "d0": along.strides[0], **_types(machine, piece)}
        others = [loop for loop in others if loop is not along]
        yield spec, [fields | each for each in _in_lines(spec, places, across, line // piece, others)]


def _in_lines(
    spec: InstructionSpec, places: Sequence[Place], across: Loop, most: int, others: Sequence[Loop]
) -> Iterator[Fields]:
    """For `most` pieces at a time, and then the rest."""
    whole, rest = divmod(across.count, most)
    for first, count, pieces in ((0, whole, most), (whole * most, 1, rest)):
        loops = [*reversed(others), Loop(count, tuple(stride * most for stride in across.strides))]
        shape = tuple(loop.count for loop in loops)
        parts = [
            Place(
                place.address + first * across.strides[n],
                shape,
                tuple(loop.strides[n] for loop in loops),
                "i8",
            )
            for n, place in enumerate(places)
        ]
        limits = {"longest_row": 0, "longest_loop": spec.fields["n1"].high}
        for nest in nests(parts, may_splat=False, merge=True, **limits) if count and pieces else ():
            fields = {"k0": pieces, "ak0": across.strides[1], **dict(zip("da", nest.addresses, strict=True))}
            for level, loop in enumerate(nest.outer, 1):
                fields |= {
                    f"n{level}": loop.count,
                    f"d{level}": loop.strides[0],
                    f"a{level}": loop.strides[1],
                }
            yield fields


def _types(machine: Machine, size: int) -> Fields:
    return dict.fromkeys(("d_type", "a_type"), machine.enums["dtype"][RAW_TYPES[size]])
