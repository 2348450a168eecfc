"""Runs a long expansion a block at a time, which keeps its code small and its values in the scratchpad."""

from collections.abc import Callable

import numpy as np

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.products import blocks
from tilewright.compiler.library.quantized.layout import broadcast
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import weighted_sum

#: Each element of a block has room for this many bytes of intermediate values.
_BYTES_AN_ELEMENT = 256


def block_elements(e: Emitter) -> int:
    return max(e.machine.arch.sram_bytes // _BYTES_AN_ELEMENT, 1)


def blockwise(e: Emitter, compute: Callable[..., Value], dtype: str, *operands: Value) -> Value:
    """`compute(*operands)`, which works element by element, broadcasts, and gives `dtype`."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    count = int(np.prod(shape))
    if count <= 2 * block_elements(e) or all(e.data(x) is not None for x in operands):
        return compute(*operands)
    flat = [e.reshape(x, (1,)) if x.type.elements == 1 else broadcast(e, x, shape) for x in operands]
    result = e.variable(shape, dtype)
    for first, size in blocks(e, count, block_elements(e)):
        e.write(compute(*(x if x.shape == (1,) else e.read(x, (size,), first) for x in flat)), result, first)
    return e.settle(result)


def rowwise(
    e: Emitter, compute: Callable[..., Value], dtype: str, x: Value, *others: Value, room: int
) -> Value:
    """`compute(x, *others)`, which takes matrices row by row and gives the shape of `x` in `dtype`.

    The rows are the last axis. `others` broadcast. `room` is the bytes that an element needs on its way.
    """
    length = x.shape[-1]
    count, step = x.type.elements // length, max(e.machine.arch.sram_bytes // room // length, 1)
    operands = [
        e.reshape(each, (1, each.shape[-1]))
        if each.type.elements == each.shape[-1]
        else e.reshape(broadcast(e, each, x.shape), (count, length))
        for each in (x, *others)
    ]
    if count <= step:
        return e.reshape(compute(*operands), x.shape)
    result = e.variable((count, length), dtype)
    for first, size in blocks(e, count, ceil_div(count, ceil_div(count, step))):
        start = weighted_sum((first, length))
        parts = (each if each.shape[0] == 1 else e.read(each, (size, length), start) for each in operands)
        e.write(compute(*parts), result, start)
    return e.reshape(e.settle(result), x.shape)
