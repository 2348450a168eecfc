"""Pools of NHWC images."""

import numpy as np

from tilewright.compiler.library.floats.elementwise import apply, cast, constant
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized.pooling import pool
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.float_order import FOLD_PIECE
from tilewright.isa.pto.ir import Value


def max_pool(builder: Builder, x: Value, rows: Slide, columns: Slide) -> Value:
    largest = pool(builder, "pool_max", x, rows, columns)
    if rows.coverage().min() * columns.coverage().min() > 1:
        return largest
    # A window of one element is passed on as it is, and a NaN must become the canonical one.
    return apply(builder, "fcvt", largest, rmode="rne")


def average_pool(
    builder: Builder, x: Value, rows: Slide, columns: Slide, dtype: str = "", counts: Array | None = None
) -> Value:
    """`counts` has each window's divisor. By default that is its elements without the padding."""
    sums = _window_sums(builder, cast(builder, x, "f32"), rows, columns)
    if counts is None:
        covered = (slide.coverage() for slide in (rows, columns))
        counts = np.outer(*(axis if np.ptp(axis) else axis[:1] for axis in covered))
    divisor = constant(builder, counts[None, :, :, None]) if np.ptp(counts) else float(counts.flat[0])
    return apply(builder, "fdiv", sums, divisor, dtype or x.dtype)


def _window_sums(builder: Builder, x: Value, rows: Slide, columns: Slide) -> Value:
    if rows.kernel * columns.kernel <= FOLD_PIECE:
        return pool(builder, "pool_sum", x, rows, columns)
    if all(slide.kernel == slide.size and not slide.before + slide.after for slide in (rows, columns)):
        return reduce(builder, "sum", x, [1, 2])
    across = pool(builder, "pool_sum", x, Slide(rows.size, 1), columns)
    return pool(builder, "pool_sum", across, rows, Slide(columns.positions, 1))
