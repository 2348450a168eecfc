"""Floats times integer weights, which stay bytes all the way to the integer array.

A product of few rows is bound by loading its weights, so the array has time to spare. Each row becomes a
fixed-point number, whose bytes pass through the array as rows of their own.
"""

import math
from dataclasses import dataclass

import numpy as np

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import absolute, apply, cast, constant
from tilewright.compiler.library.floats.products import finish
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import layout, matrix
from tilewright.compiler.library.quantized.scaling import limits, rescale
from tilewright.isa.dtypes import Array
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Value

#: With fewer weights, more rows, or fewer weights in a block for each row, widened weights are as fast.
_FEWEST_WEIGHTS, _MOST_ROWS, _BLOCK_A_ROW = 1 << 14, 16, 8
#: Up to this length, two bytes under a block's peak are as exact as a 16-bit float.
_SHORT_BLOCK = 128
_LONGEST_BLOCK = 1 << 16
_SMALLEST_PEAK = 2.0**-100
#: Room for a sum, and for what becomes of it while the next are made.
_BYTES_A_SUM = 48


@dataclass(frozen=True, eq=False)
class SmallWeights:
    """A KxN matrix of `steps` from zero. `block` of its rows share a row of `scales`."""

    steps: Array
    scales: Array
    block: int

    def widened(self) -> Array:
        return np.asarray(self.steps * np.repeat(self.scales, self.block, 0)[: len(self.steps)], np.float32)

    def suits(self, rows: int) -> bool:
        pays = self.steps.size >= _FEWEST_WEIGHTS and rows <= min(_MOST_ROWS, self.block // _BLOCK_A_ROW)
        sizes = np.abs(self.scales[self.scales != 0])
        is_plain = sizes.size and np.isfinite(sizes).all() and self.block <= _LONGEST_BLOCK
        return bool(pays and is_plain and np.array_equal(self.steps, self.steps.astype(np.int8)))


def matmul(e: Emitter, x: Value, weights: SmallWeights, bias: Array | None, dtype: str) -> Value:
    """MxK by weights that suit M rows."""
    (rows, depth), (count, columns), block = x.shape, weights.scales.shape, weights.block
    margins, digits = ((0, 0), (0, count * block - depth)), 2 if block <= _SHORT_BLOCK else 3
    steps = np.pad(weights.steps.astype(np.int8), margins[::-1]).reshape(count, block, columns)
    # Beside the largest, 16 bits hold the scales unless they are far apart.
    largest = 2.0 ** math.frexp(np.abs(weights.scales).max())[1]
    scales = weights.scales[:, None] / largest
    scale_type = "f16" if count > 1 and np.abs(scales[scales != 0]).min() >= 2**-14 else "f32"
    blocks = layout.transpose(e, e.reshape(layout.pad(e, x, margins, 0), (rows, count, block)), (1, 0, 2))
    parts, worths = _digits(e, blocks, digits, largest)

    # The sums of so many columns stay in the scratchpad.
    array, results = e.machine.arch.cols, []
    width = max(e.machine.arch.sram_bytes // (_BYTES_A_SUM * count * digits * rows * array), 1) * array
    width = ceil_div(columns, ceil_div(columns, width) * array) * array
    for first in range(0, columns, width):
        own = slice(first, first + width)
        sums = matrix.matmul(e, parts, e.constant(steps[..., own], "weights"), matrix.Arithmetic(x_zero=128))
        real = apply(e, "fmul", cast(e, sums, "f32"), worths)
        real = reduce(e, "sum", e.reshape(real, (count, digits, rows, real.shape[2])), [1])
        real = apply(
            e,
            "fmul",
            e.reshape(real, (count, rows, sums.shape[2])),
            constant(e, scales[..., own], scale_type),
            "f32",
        )
        added = None if bias is None else constant(e, bias[None, None, own])
        results.append(finish(e, reduce(e, "sum", real, [0]), added, dtype, -math.inf, math.inf))
    return layout.concatenate(e, results, 2)


def _digits(e: Emitter, x: Value, count: int, factor: float) -> tuple[Value, Value]:
    """The bytes of each row, about 128, as `count` times the rows; and `factor` times what each is worth."""
    bias = int.from_bytes(b"\x80" * count)
    reach = 256**count - 256 - bias
    peak = apply(e, "fmax", reduce(e, "max", absolute(e, x), [2]), _SMALLEST_PEAK, "f32")
    unit = apply(e, "fdiv", peak, float(reach))
    whole = e.elementwise("add", cast(e, apply(e, "fdiv", x, unit, "f32"), "i32", "rne", sat=True), bias)
    parts = [rescale(e, whole, 1, 8 * at, dtype="u8", bounds=limits("i32")) for at in range(count)]
    # A NaN is no integer and no peak, so it comes back through the sum.
    unit = apply(e, "fadd", unit, reduce(e, "sum", apply(e, "fmul", x, 0.0, "f32"), [2]))
    worths = [apply(e, "fmul", unit, factor * 256**at) for at in range(count)]
    return layout.concatenate(e, parts, 1), layout.concatenate(e, worths, 1)
