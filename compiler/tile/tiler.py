"""Turns each stage into tile operations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import MemoryPlan
from tilewright.compiler.plan.stages import ELSE, END, Stage, Staged
from tilewright.compiler.tile.builder import StageBuilder
from tilewright.compiler.tile.entrance import enter_tiles
from tilewright.compiler.tile.lead import BusLead
from tilewright.compiler.tile.matrix import tile_matrix
from tilewright.compiler.tile.moves import tile_access, tile_move, tile_segment
from tilewright.compiler.tile.vector import tile_elementwise, tile_pool
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Block, Function, Op
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX, MOVES, POOLS

_TILERS = {
    **dict.fromkeys(ELEMENTWISE, tile_elementwise),
    **dict.fromkeys(MATRIX, tile_matrix),
    **dict.fromkeys(POOLS, tile_pool),
    **dict.fromkeys(MOVES, tile_move),
    **{"segment": tile_segment, "read": tile_access, "write": tile_access},
}


def tile_kernel(staged: Staged, plan: MemoryPlan, machine: Machine, options: Options) -> Function:
    """A `stage` for each, within the kernel's loops and conditionals."""
    pending, lead = iter(enumerate(staged.stages)), BusLead()

    def body() -> Iterator[Op]:
        for index, stage in pending:
            op = stage.ops[0]
            if op in (END, ELSE):
                return
            builder = StageBuilder(staged, index, plan, machine, options)
            builder.has_constants_early = options.prefetch and lead.covers(builder)
            control = _tile(builder)
            yield _stage(staged, stage, index, builder.ops)
            if control:
                yield replace(control, blocks=tuple(replace(block, ops=tuple(body())) for block in op.blocks))

    return replace(staged.function, ops=tuple(body()))


def _tile(builder: StageBuilder) -> Op | None:
    """The stage of a control operation only fetches its scalar, and gives the operation that follows it."""
    op = builder.stage.ops[0]
    if tiler := enter_tiles if builder.stage.on_tiles else _TILERS.get(op.name):
        return tiler(builder)
    scalars = {
        key: builder.scalar(op, op.attributes[key]) for key in ("count", "condition") if key in op.attributes
    }
    limits = tuple(replace(limit, number=builder.scalar(op, limit.number)) for limit in op.limits)
    return replace(op, operands={}, attributes={**op.attributes, **scalars}, limits=limits)


def _stage(staged: Staged, stage: Stage, index: int, ops: Sequence[Op]) -> Op:
    first, made = stage.ops[0], tuple(map(staged.storage, stage.made))
    over = {role: value for role, value in first.operands.items() if role == "over"}
    given = {"index": index, "core": stage.core or 0, "repeats": stage.depth > 0}
    if stage.part and stage.part.sharers > 1:
        given |= {"core": stage.part.core, "together": stage.part.together}
    return Op(
        "stage",
        made,
        over,
        given,
        first.layer,
        at=first.at,
        blocks=(Block(tuple(ops)),),
        on_tiles=stage.on_tiles,
    )
