"""Turns a few planes of bytes into pixels on the array, as a copy would move them one byte a cycle."""

import numpy as np

from tilewright.compiler.tensor.rewriter import Rewriter, rewrite
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Function, Op, Type

# Below this, loading the weights and filling the array cost more than they save.
_LEAST_ELEMENTS = 2048
_MOST_CYCLES_AN_ELEMENT = 0.5


def interleave_planes(function: Function, machine: Machine) -> Function:
    arch = machine.arch

    def pattern(rewriter: Rewriter, op: Op) -> None:
        if (
            op.name != "view"
            or op.on_tiles
            or op.result.dtype not in ("i8", "u8")
            or not (sizes := _planes(op))
        ):
            return
        batch, planes, pixels = sizes

        def cycles_an_element(run: int) -> float:
            return ceil_div(run * planes, arch.cols) / run

        run = min((run for run in range(1, arch.rows + 1) if pixels % run == 0), key=cycles_an_element)
        # A transposition writes a pixel a cycle, and leaves the array free.
        most = 1 / (planes + 1) if "tw.transpose" in machine.selection else _MOST_CYCLES_AN_ELEMENT
        if planes * pixels >= _LEAST_ELEMENTS and cycles_an_element(run) <= most:
            _as_convolution(rewriter, op, (batch, planes, pixels // run, run))

    return rewrite(function, "i", pattern)


def _planes(op: Op) -> tuple[int, int, int] | None:
    """B, C and N, if the view takes the whole of a B x C x N tensor to B x N x C."""
    axes = [axis for axis in zip(op.result.shape, op.attributes["strides"], strict=True) if axis[0] > 1]
    elements = op.result.type.elements
    if len(axes) < 2 or op.attributes["offset"] or op.operands["x"].type.elements != elements:
        return None
    (planes, pixels), expected = axes.pop(), 1
    for size, stride in reversed(axes):
        if expected == pixels:
            expected *= planes
        if stride != expected:
            return None
        expected *= size
    whole = pixels > 1 and expected in (pixels, elements) and elements % (planes * pixels) == 0
    return (elements // (planes * pixels), planes, pixels) if whole else None


def _as_convolution(rewriter: Rewriter, op: Op, shape: tuple[int, int, int, int]) -> None:
    """Each plane is a row of an image, and a run of its pixels the channels. Every output picks one."""
    (batch, planes, width, run), dtype = shape, op.result.dtype
    picks = np.eye(run * planes, dtype=np.int8).reshape(run, planes, 1, -1).transpose(1, 2, 0, 3)
    image = rewriter.emit("reshape", Type(shape, dtype), {"x": op.operands["x"]})
    limits = np.iinfo(DTYPES[dtype])
    pixels = rewriter.emit(
        "qconv2d",
        Type((batch, 1, width, run * planes), dtype),
        {"x": image, "w": rewriter.constant(np.ascontiguousarray(picks))},
        **{"stride": (1, 1), "dilation": (1, 1), "padding": (0, 0, 0, 0), "groups": 1},
        **{"x_zero": 0, "w_zero": 0, "multiplier": 1, "shift": 0, "rounding": "floor", "zero": 0},
        low=int(limits.min),
        high=int(limits.max),
    )
    rewriter.emit("reshape", op.result, {"x": pixels})
