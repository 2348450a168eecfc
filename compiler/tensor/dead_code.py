"""Drops what no output needs. An operation without results is there for its effect."""

from collections.abc import Sequence
from dataclasses import replace

from tilewright.isa.pto.ir import Function, Op, map_blocks


def drop_dead_code(function: Function) -> Function:
    needed = {value.name for value in function.outputs}

    def live(ops: Sequence[Op]) -> list[Op]:
        kept = []
        for op in reversed(ops):
            if not op.results or any(result.name in needed for result in op.results):
                needed.update(value.name for value in op.operands.values())
                kept.append(map_blocks(op, live))
        return kept[::-1]

    ops = tuple(live(function.ops))
    return replace(
        function, ops=ops, constants={n: data for n, data in function.constants.items() if n in needed}
    )
