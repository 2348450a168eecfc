"""Gives the array the vector work that it does faster, where it would only wait for that."""

import math

import numpy as np

from tilewright.compiler.options import Options
from tilewright.compiler.plan.array_mapping import depthwise_spec
from tilewright.compiler.plan.cost import MATRIX_LATENCY
from tilewright.compiler.tensor.rewriter import Rewriter, rewrite
from tilewright.golden.timing.rates import drain_steps, vector_lanes
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.machine import Architecture, Machine
from tilewright.isa.numbers import ceil_div, round_up
from tilewright.isa.pto.ir import Function, Op, Type, Value
from tilewright.isa.pto.operations import MATRIX

_BYTES = ("i8", "u8")


def use_array(function: Function, machine: Machine, options: Options) -> Function:
    arch, computed = machine.arch, dict[str, int]()
    # The array's results are on the chip, if any are. Work on others is bound by the bus.
    for position, op in enumerate(function.ops):
        if op.name in MATRIX or any(value.name in computed for value in op.operands.values()):
            computed |= {value.name: position for value in op.results}
    startup = 2 * (MATRIX_LATENCY + 2 * arch.rows)

    def pattern(rewriter: Rewriter, op: Op) -> None:
        if op.on_tiles or not op.results or op.results[0].name not in computed:
            return
        if op.name == "pool_sum" and "tw.matmul" in machine.selection and _sum_gain(arch, op) > startup:
            _as_product(rewriter, op)
        elif op.name == "qmul" and "b" in op.operands and depthwise_spec(machine, options, op.result.dtype):
            image, gains = sorted("ab", key=lambda role: -op.operands[role].type.elements)
            # Gains that come first let the product take the image's tiles as they are made.
            is_late = computed.get(op.operands[gains].name, -1) > computed.get(op.operands[image].name, -1)
            if is_late and _gains_gain(arch, op, image, gains) > startup:
                _as_depthwise(rewriter, op, image, gains)

    return rewrite(function, "a", pattern)


def _sum_shape(op: Op) -> tuple[int, int, int] | None:
    """Batches, addends and channels, if the windows are whole images or whole rows."""
    (batch, height, width, channels), window = op.operands["x"].shape, tuple(op.attributes["window"])
    by_rows = window == (1, width) and op.result.shape[1] == height
    if any(op.attributes["padding"]) or not (by_rows or window == (height, width)):
        return None
    return batch * height // window[0], math.prod(window), channels


def _sum_gain(arch: Architecture, op: Op) -> int:
    x, shape = op.operands["x"], _sum_shape(op)
    if shape is None or x.dtype not in _BYTES:
        return 0
    batches, addends, channels = shape
    given, held = np.iinfo(DTYPES[x.dtype]), np.iinfo(DTYPES[op.result.dtype])
    if (
        op.result.dtype not in ("i16", "i32")
        or given.min * addends < held.min
        or given.max * addends > held.max
    ):
        return 0
    on_lanes = addends * ceil_div(channels, vector_lanes(arch, item_bytes(op.result.dtype)))
    return batches * (on_lanes - round_up(addends, arch.rows) * ceil_div(channels, arch.cols) - 2 * arch.rows)


def _as_product(rewriter: Rewriter, op: Op) -> None:
    """The addends are the weights of a row of ones, so a line of them enters in each cycle."""
    (batches, addends, channels), x = _sum_shape(op) or (0, 0, 0), op.operands["x"]
    limits = np.iinfo(DTYPES[op.result.dtype])
    operands = {
        "x": rewriter.constant(np.ones((1, 1, addends), np.int8)),
        "w": rewriter.emit("reshape", Type((batches, addends, channels), x.dtype), {"x": x}),
    }
    plain = {"x_zero": 0, "w_zero": 0, "multiplier": 1, "shift": 0, "rounding": "floor", "zero": 0}
    kind = Type((batches, 1, channels), op.result.dtype)
    sums = rewriter.emit("qmatmul", kind, operands, **plain, low=int(limits.min), high=int(limits.max))
    rewriter.emit("reshape", op.result, {"x": sums})


def _holds(value: Value, zero: int) -> bool:
    limits = np.iinfo(DTYPES[value.dtype])
    return value.dtype in _BYTES and limits.min <= zero <= limits.max


def _gains_gain(arch: Architecture, op: Op, image: str, gains: str) -> float:
    x, w, shape = op.operands[image], op.operands[gains], op.result.shape
    is_by_channel = len(shape) == 4 and x.shape == shape and w.shape == (1, 1, 1, shape[3]) and shape[3] > 1
    if not is_by_channel or op.result.dtype not in _BYTES:
        return 0
    if not all(_holds(op.operands[role], op.attributes[f"{role}_zero"]) for role in "ab"):
        return 0
    on_array = ceil_div(shape[3], arch.cols) * drain_steps(arch, min(shape[3], arch.cols), 1)
    return math.prod(shape[:3]) * (ceil_div(shape[3], arch.vector_lanes) - on_array)


def _as_depthwise(rewriter: Rewriter, op: Op, image: str, gains: str) -> None:
    """A gain for each channel is a kernel of one tap."""
    given = op.attributes
    rewriter.emit(
        "qconv2d",
        op.result,
        {"x": op.operands[image], "w": op.operands[gains]},
        **{"stride": (1, 1), "dilation": (1, 1), "padding": (0, 0, 0, 0), "groups": op.result.shape[3]},
        **{"x_zero": given[f"{image}_zero"], "w_zero": given[f"{gains}_zero"]},
        **{key: given[key] for key in ("multiplier", "shift", "rounding", "zero", "low", "high")},
    )
