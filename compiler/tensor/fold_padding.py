"""Lets a convolution pad its own input, in place of a copy that does."""

from dataclasses import replace

import numpy as np

from tilewright.isa.pto.ir import Function, Op, dense_strides


def fold_padding(function: Function) -> Function:
    """The copy stays for any other user, and is otherwise dead code."""
    copies = {op.result.name: op for op in function.ops if op.name == "assemble" and len(op.operands) == 1}
    ops = []
    for op in function.ops:
        copy = copies.get(op.operands["x"].name) if op.name == "qconv2d" else None
        if (
            copy
            and copy.attributes.get("fill") == op.attributes.get("x_zero", "")
            and (border := _border(copy))
        ):
            padding = tuple(own + more for own, more in zip(op.attributes["padding"], border, strict=True))
            operands = {**op.operands, "x": copy.operands["x0"]}
            op = replace(op, operands=operands, attributes={**op.attributes, "padding": padding})
        ops.append(op)
    return replace(function, ops=tuple(ops))


def _border(copy: Op) -> tuple[int, int, int, int] | None:
    """What the copy adds above, left of, below and right of an image, if that is all that it does."""
    inner, outer = copy.operands["x0"].shape, copy.result.shape
    if tuple(copy.attributes["strides"][0]) != dense_strides(outer) or inner[::3] != outer[::3]:
        return None
    batch, top, left, channel = map(int, np.unravel_index(copy.attributes["offsets"][0], outer))
    bottom, right = outer[1] - inner[1] - top, outer[2] - inner[2] - left
    return None if batch or channel or min(bottom, right) < 0 else (top, left, bottom, right)
