"""Moves a look-up into the drain of the matrix operation before it."""

from collections.abc import Sequence
from dataclasses import replace

from tilewright.compiler.tensor.rewriter import count_uses, in_each_body
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Function, Op
from tilewright.isa.pto.operations import MATRIX


def fold_tables(function: Function) -> Function:
    uses = count_uses(function)

    def folded(given: Sequence[Op]) -> list[Op]:
        ops: list[Op] = []
        foldable: dict[str, int] = {}
        for op in given:
            position = foldable.get(op.operands["a"].name) if op.name == "lookup" else None
            if (
                position is not None
                and item_bytes(op.operands["a"].dtype) == 1
                and op.operands["table"].name in function.constants
                and item_bytes(op.result.dtype) == 1
                and op.result.shape == op.operands["a"].shape
            ):
                operands = {**ops[position].operands, "table": op.operands["table"]}
                ops[position] = replace(ops[position], results=op.results, operands=operands)
                continue
            if op.name in MATRIX and "table" not in op.operands and uses[op.result.name] == 1:
                foldable[op.result.name] = len(ops)
            ops.append(op)
        return ops

    return in_each_body(function, folded)
