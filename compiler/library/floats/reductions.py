"""Reductions, in an order that fills the lanes and is the same on every machine."""

import math
from collections.abc import Collection
from itertools import groupby

import numpy as np

from tilewright.compiler.library.floats.elementwise import apply, cast, constant
from tilewright.compiler.library.quantized.layout import concatenate
from tilewright.compiler.library.quantized.pooling import pool
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.float_order import FOLD_PIECE, INTERLEAVED_FROM, PARTIAL_SUMS
from tilewright.isa.pto.ir import Value

# What changes no fold. A NaN gives way to any number.
_NEUTRAL = {"sum": -0.0, "prod": 1.0, "max": math.nan, "min": math.nan}


def reduce(builder: Builder, kind: str, x: Value, axes: Collection[int], dtype: str = "") -> Value:
    """Folds `axes` down to size 1. `kind` is sum, mean, prod, max or min."""
    dtype, axes = dtype or x.dtype, {axis % len(x.shape) for axis in axes}
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    count = x.type.elements // math.prod(shape)
    wide = [(axis in axes, size) for axis, size in enumerate(x.shape) if size > 1]
    x, outer = x if kind in ("max", "min") else cast(builder, x, "f32"), 1
    for folded, run in groupby(wide, key=lambda axis: axis[0]):
        length = math.prod(size for _, size in run)
        if folded:
            terms = builder.reshape(x, (1, outer, length, x.type.elements // (outer * length)))
            x = _fold_run(builder, "sum" if kind == "mean" else kind, terms)
        else:
            outer *= length
    x = apply(builder, "fdiv", x, float(count), dtype) if kind == "mean" else cast(builder, x, dtype)
    return builder.reshape(x, shape)


def _fold_run(builder: Builder, kind: str, x: Value) -> Value:
    _, outer, length, inner = x.shape
    if inner == 1 and length >= INTERLEAVED_FROM:
        if missing := -length % PARTIAL_SUMS:
            filler = constant(builder, np.full((1, outer, missing, 1), _NEUTRAL[kind]), x.dtype)
            x = concatenate(builder, [x, filler], 2)
        lanes = builder.reshape(x, (1, outer, x.shape[2] // PARTIAL_SUMS, PARTIAL_SUMS))
        x = builder.reshape(_fold_in_pieces(builder, kind, lanes), (1, outer, PARTIAL_SUMS, 1))
    return _fold_in_pieces(builder, kind, x)


def _fold_in_pieces(builder: Builder, kind: str, x: Value) -> Value:
    while (length := x.shape[2]) > 1:
        piece = min(length, FOLD_PIECE)
        pieces = Slide(length, piece, piece, after=-length % piece)
        x = pool(builder, f"pool_{kind}", x, Slide(x.shape[1], 1), pieces)
    return x
