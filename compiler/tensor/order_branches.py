"""Puts the longer of two branches last, so that what joins them takes its tiles as they come."""

import math
from dataclasses import replace

from tilewright.compiler.tensor.rewriter import count_uses
from tilewright.isa.pto.ir import Function, Op
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX, MOVES, POOLS

#: What such an operation reads never changes.
_PURE = (*ELEMENTWISE, *MATRIX, *POOLS, *MOVES, "reshape")
#: Branches that lie further apart stay as they are.
_MOST_BETWEEN = 64


def order_branches(function: Function) -> Function:
    uses, ops = count_uses(function), list[Op]()
    for op in function.ops:
        if op.name in ELEMENTWISE and not op.on_tiles and len(op.operands) > 1:
            start = len(ops)
            while start > max(len(ops) - _MOST_BETWEEN, 0) and _is_pure(ops[start - 1]):
                start -= 1
            makers = {each.result.name: each for each in ops[start:] if uses[each.result.name] == 1}
            products = [
                maker
                for value in op.operands.values()
                if (maker := makers.get(value.name))
                and maker.name in MATRIX
                and value.shape == op.result.shape
            ]
            if products:
                # Among equals, the later stays last.
                branch = _branch(
                    max(products, key=lambda each: (_depth(each), ops.index(each, start))), makers
                )
                ops[start:] = sorted(ops[start:], key=branch.__contains__)
        ops.append(op)
    return replace(function, ops=tuple(ops))


def _is_pure(op: Op) -> bool:
    return op.name in _PURE and not op.on_tiles and "sums" not in op.operands


def _depth(product: Op) -> int:
    """The addends of each of its sums."""
    weights = product.operands["w"].shape
    return weights[1] if len(weights) == 3 else math.prod(weights[:3])


def _branch(last: Op, makers: dict[str, Op]) -> set[Op]:
    """That operation, and all that only it needs."""
    branch, waiting = set(), [last]
    while waiting:
        branch.add(op := waiting.pop())
        waiting += [makers[value.name] for value in op.operands.values() if value.name in makers]
    return branch
