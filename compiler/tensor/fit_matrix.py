"""Brings matrix operations into the forms that the array runs well."""

from dataclasses import replace

import numpy as np

from tilewright.compiler.options import Options
from tilewright.compiler.plan.array_mapping import depthwise_spec
from tilewright.compiler.tensor.interleave_planes import interleave_planes
from tilewright.compiler.tensor.rewriter import Rewriter, rewrite
from tilewright.isa.dtypes import FLOATS
from tilewright.isa.machine import Architecture, Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Function, Op, Type, dense_strides
from tilewright.isa.pto.operations import MATRIX


def fit_matrix(function: Function, machine: Machine, options: Options) -> Function:
    def pattern(rewriter: Rewriter, op: Op) -> None:
        if op.name not in MATRIX or op.operands["x"].dtype in FLOATS:
            return
        if op.on_tiles and op.operands["x"].dtype != "i16":
            return
        one_input_each = op.attributes.get("groups", 1) > 1 and op.operands["w"].shape[2] == 1
        if one_input_each and depthwise_spec(machine, options, op.operands["x"].dtype):
            if op.result.shape[3] > op.attributes["groups"]:
                return _repeat_channels(rewriter, op)
            _pad_kernel(rewriter, op, machine.arch)
        elif op.name == "qconv2d" and options.tap_packing:
            _pair_pixels(rewriter, op, machine.arch)
        if not rewriter.ops and op.operands["x"].dtype == "i16":
            _split_bytes(rewriter, op)

    if options.tap_packing:
        function = interleave_planes(function, machine)
    return rewrite(function, "m", pattern)


def _repeat_channels(rewriter: Rewriter, op: Op) -> None:
    """A depth multiplier becomes that many copies of each input channel."""
    x, channels = op.operands["x"], op.result.shape[3]
    shape = (*x.shape, channels // x.shape[3])
    copies = rewriter.emit(
        "view", Type(shape, x.dtype), {"x": x}, offset=0, strides=(*dense_strides(x.shape), 0)
    )
    wide = rewriter.emit("reshape", Type((*x.shape[:3], channels), x.dtype), {"x": copies})
    rewriter.emit(op.name, op.result, {**op.operands, "x": wide}, **{**op.attributes, "groups": channels})


def _pad_kernel(rewriter: Rewriter, op: Op, arch: Architecture) -> None:
    """Taps that add nothing make the width of a depthwise kernel a whole number of runs."""
    weights = rewriter.constants.get(op.operands["w"].name)
    if weights is None or op.attributes["dilation"][1] > 1:
        return
    runs = ceil_div(weights.shape[1], arch.depthwise_taps)
    if extra := -weights.shape[1] % runs:
        padded = np.pad(
            weights, ((0, 0), (0, extra), (0, 0), (0, 0)), constant_values=op.attributes["w_zero"]
        )
        *others, right = op.attributes["padding"]
        attributes = {**op.attributes, "padding": (*others, right + extra)}
        rewriter.emit(op.name, op.result, {**op.operands, "w": rewriter.constant(padded)}, **attributes)


def _pair_pixels(rewriter: Rewriter, op: Op, arch: Architecture) -> None:
    """A layer with few outputs computes adjacent pixels at once, as the channels of one wider pixel."""
    fixed = {role: rewriter.constants.get(value.name) for role, value in op.operands.items() if role != "x"}
    if (
        op.attributes["groups"] > 1
        or op.attributes["dilation"][1] > 1
        or any(v is None for v in fixed.values())
    ):
        return
    weights = rewriter.constants[op.operands["w"].name]
    (kh, kw, inputs, outputs), (stride_y, stride_x) = weights.shape, op.attributes["stride"]
    *leading, width, _ = op.result.shape

    def passes_per_pixel(count: int) -> float:
        return ceil_div((kw + (count - 1) * stride_x) * inputs, arch.rows) / count

    counts = [count for count in range(1, arch.cols // outputs + 1) if width % count == 0]
    count = min(counts, key=passes_per_pixel, default=1)
    if count == 1:
        return
    wide = np.full(
        (kh, kw + (count - 1) * stride_x, inputs, count, outputs), op.attributes["w_zero"], weights.dtype
    )
    for pixel in range(count):
        wide[:, pixel * stride_x : pixel * stride_x + kw, :, pixel] = weights
    operands = {**op.operands, "w": rewriter.constant(wide.reshape(*wide.shape[:3], -1))}
    for role in sorted(fixed.keys() & {"bias", "multipliers", "shifts"}):
        operands[role] = rewriter.constant(np.tile(rewriter.constants[op.operands[role].name], count))
    kind = Type((*leading, width // count, count * outputs), op.result.dtype)
    paired = rewriter.emit(
        op.name, kind, operands, **{**op.attributes, "stride": (stride_y, count * stride_x)}
    )
    rewriter.emit("reshape", op.result, {"x": paired})


def _split_bytes(rewriter: Rewriter, op: Op) -> None:
    """The array takes an int16 as a pass over the signed high bytes and one over the unsigned low bytes."""
    x = op.operands["x"]
    shift = {"a_zero": 0, "scalar": 1, "shift": 8, "rounding": "floor", "zero": 0, "low": -128, "high": 127}
    high = rewriter.emit("requantize", replace(x.type, dtype="i8"), {"a": x}, **shift)
    low = rewriter.emit("cast", replace(x.type, dtype="u8"), {"a": x})
    rewriter.emit(op.name, op.result, {**op.operands, "x": high, "x_low": low}, **op.attributes)
