"""Turns each stage into tile operations."""

from collections.abc import Sequence
from dataclasses import replace

from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import MemoryPlan
from tilewright.compiler.plan.stages import Staged
from tilewright.compiler.tile.boxes import Box
from tilewright.compiler.tile.builder import StageBuilder
from tilewright.compiler.tile.control import tile_access, tile_control, tile_variable
from tilewright.compiler.tile.matrix import tile_matrix
from tilewright.compiler.tile.moves import tile_move
from tilewright.compiler.tile.vector import tile_elementwise, tile_pool
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op
from tilewright.isa.pto.operations import CONTROL, ELEMENTWISE, MATRIX, MOVES, POOLS

_TILERS = {
    **dict.fromkeys(ELEMENTWISE, tile_elementwise),
    **dict.fromkeys(MATRIX, tile_matrix),
    **dict.fromkeys(POOLS, tile_pool),
    **dict.fromkeys(MOVES, tile_move),
    **dict.fromkeys(CONTROL, tile_control),
    **{"variable": tile_variable, "read": tile_access, "write": tile_access},
}


def tile_kernel(
    staged: Staged,
    plan: MemoryPlan,
    shares: Sequence[Sequence[Box] | None],
    machine: Machine,
    options: Options,
) -> Function:
    ops: list[Op] = []
    for index, (stage, boxes) in enumerate(zip(staged.stages, shares, strict=True)):
        for core in range(len(boxes) if boxes else 1):
            builder = StageBuilder(staged, index, plan, machine, options, boxes or (), core)
            _TILERS[stage.ops[0].name](builder)
            ops += builder.ops
    return replace(staged.function, ops=tuple(ops))
