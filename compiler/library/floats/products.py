"""Matrix products: on the array if both factors have one 16-bit type, and else on the vector unit."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import apply, cast, clamp
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number, weighted_sum

#: The products that one stage adds, so that the sums are written back once for them all.
_TERMS_A_STAGE = 4


def fits_array(x: Value, w: Value) -> bool:
    return x.dtype == w.dtype != "f32"


def matmul(
    e: Emitter,
    x: Value,
    w: Value,
    bias: Value | None = None,
    dtype: str = "f32",
    low: float = -math.inf,
    high: float = math.inf,
    start: Value | None = None,
) -> Value:
    """BxMxK by BxKxN, where either B may be 1, plus N values of `bias`.

    The sums begin at +0, or at the f32 `start` of the result's shape, which the array cannot take.
    """
    (_, rows, depth), columns = x.shape, w.shape[2]
    shape = (max(x.shape[0], w.shape[0]), rows, columns)
    if fits_array(x, w) and not start:
        return on_array(e, "fmatmul", shape, x, w, bias, dtype, low, high)

    def factors(k: Number) -> tuple[Value, Value]:
        column = e.read(x, (x.shape[0], rows, 1), k, (rows * depth, depth, 1))
        row = e.read(w, (w.shape[0], 1, columns), weighted_sum((k, columns)), (depth * columns, columns, 1))
        return column, row

    return finish(e, sum_products(e, shape, [depth], factors, start), bias, dtype, low, high)


def on_array(
    builder: Builder,
    name: str,
    shape: Sequence[int],
    x: Value,
    w: Value,
    bias: Value | None,
    dtype: str,
    low: float,
    high: float,
    **geometry: Any,
) -> Value:
    operands = {"x": x, "w": w}
    if bias:
        operands["bias"] = builder.reshape(cast(builder, bias, "f32"), shape[-1:])
    bounds = {key: float(bound) for key, bound in (("low", low), ("high", high)) if math.isfinite(bound)}
    return builder.emit(name, shape, dtype, operands, **geometry, **bounds)


def finish(builder: Builder, sums: Value, bias: Value | None, dtype: str, low: float, high: float) -> Value:
    """What the array's drain does, on the vector unit."""
    if bias and (low, high) == (-math.inf, math.inf):
        return apply(builder, "fadd", sums, bias, dtype)
    return clamp(builder, apply(builder, "fadd", sums, bias) if bias else sums, low, high, dtype)


def sum_products(
    e: Emitter,
    shape: Sequence[int],
    counts: Sequence[int],
    factors: Callable[..., tuple[Value, Value]],
    start: Value | None = None,
) -> Value:
    """Adds up the product of `factors(*index)` for each index below `counts`, in row-major order."""
    *outer, inner = [axis for axis, count in enumerate(counts) if count > 1] or [0]
    total = e.copy(e.reshape(start, shape)) if start else e.variable(shape, "f32", 0)
    with ExitStack() as loops:
        index: list[Number] = [0] * len(counts)
        for axis in outer:
            index[axis] = loops.enter_context(e.loop(counts[axis]))
        for first, size in blocks(e, counts[inner], _TERMS_A_STAGE):
            steps = (weighted_sum((first, 1), (step, 1)) for step in range(size))
            # All reads come first: only adjacent element-wise operations share a stage.
            pairs = [factors(*index[:inner], step, *index[inner + 1 :]) for step in steps]
            sums = total
            for a, b in pairs:
                sums = e.elementwise("fadd", e.elementwise("fmul", a, b, "f32"), sums)
            e.write(sums, total)
    return e.settle(total)


def blocks(e: Emitter, length: int, size: int, start: int = 0) -> Iterator[tuple[Number, int]]:
    """The first index and the size of each block from `start` on. The whole ones share a hardware loop."""
    whole, rest = divmod(max(length - start, 0), size)
    if whole > 1:
        with e.loop(whole) as counter:
            yield weighted_sum((counter, size), (start, 1)), size
    elif whole:
        yield start, size
    if rest:
        yield length - rest, rest
