"""Stable sorts of floats, by bitonic merges whose stages are all alike and so make a hardware loop.

What is sorted is an i32 tensor of 3 x length x lanes: keys, former places and the floats' bits, with a
sequence in each lane.
"""

import numpy as np

from tilewright.compiler.library.blockwise import block_elements
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.exact.bits import SIGN, as_bits, as_float
from tilewright.compiler.library.floats.products import blocks
from tilewright.compiler.library.integers import cast, compare
from tilewright.compiler.library.quantized import layout
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.numbers import round_up
from tilewright.isa.pto.ir import Value, dense_strides
from tilewright.isa.pto.scalars import combine

#: Padding has this key, which is beyond that of NaN and can still be incremented.
_LAST = (1 << 31) - 2


def sort_runs(e: Emitter, x: Value, width: int, *, down: bool) -> tuple[Value, Value]:
    """Each run of `width` columns in order, and each element's former place in its run."""
    rows, columns = x.shape
    width = min(width, columns)
    padded = (rows, round_up(columns, width))
    if padded != x.shape:
        # Coming last in its run, a NaN stays there.
        filled = e.variable(padded, x.dtype, -1)
        e.write(x, filled, 0, dense_strides(padded))
        x = e.settle(filled)
    results = e.variable(padded, x.dtype), e.variable(padded, "u32")
    for first, runs in blocks(e, x.type.elements // width, max(block_elements(e) // _room(width), 1)):
        start = combine("*", first, width)
        for part, result in zip(
            _sort(e, e.read(x, (width, runs), start, (1, width)), down), results, strict=True
        ):
            e.write(part, result, start, (1, width))
    values, places = (e.read(e.settle(each), (rows, columns), 0, dense_strides(padded)) for each in results)
    return values, places


def _sort(e: Emitter, x: Value, down: bool) -> tuple[Value, Value]:
    """Down each column."""
    length, lanes = _room(x.shape[0]), x.shape[1]
    places = e.constant(np.indices(x.shape, np.int32)[0], "places")
    state = _padded(e, _planes(e, x, _keys(e, x, down), places), (3, length, lanes))
    # Every element starts as a sequence, and each merge pairs the first half of the lanes with the second.
    state = e.reshape(state, (3, 1, length * lanes))
    while state.shape[1] < length:
        shape, strides = (*state.shape[:2], state.shape[2] // 2), dense_strides(state.shape)
        state = _merge(e, e.read(state, shape, 0, strides), e.read(state, shape, shape[2], strides))
    former, bits = (e.read(state, x.shape, plane * length * lanes) for plane in (1, 2))
    return _floats(e, bits, x.dtype), cast(e, former, "u32")


def merge_rows(e: Emitter, first: Value, second: Value, *, down: bool) -> Value:
    """Two rows in order as one, with `first` winning a tie. A row that is out of order faults."""
    length, sides, count = _room(max(first.shape[1], second.shape[1])), [], 0
    for role, x in (("a", first), ("b", second)):
        keys, size = _keys(e, x, down), x.shape[1]
        if size > 1:
            falls = compare(e, "gt", e.read(keys, (size - 1,)), e.read(keys, (size - 1,), 1))
            e.check_none(falls, f"is given an unsorted row as `{role}`")
        places = e.constant(np.arange(count, count + size, dtype=np.int32)[None], "places")
        sides.append(e.reshape(_padded(e, _planes(e, x, keys, places), (3, 1, length)), (3, length, 1)))
        count += size
    return _floats(e, e.read(_merge(e, *sides), (1, count), 4 * length), first.dtype)


def _room(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _keys(e: Emitter, x: Value, down: bool) -> Value:
    """Integers in the order wanted. The sum makes both zeros +0, and every NaN the positive canonical one."""
    bits = as_bits(e, e.elementwise("fadd", e.elementwise("fmul", x, -1.0) if down else x, 0.0, "f32"))
    return e.elementwise("xor", bits, e.elementwise("and", e.elementwise("shr", bits, 31), ~SIGN))


def _planes(e: Emitter, x: Value, keys: Value, places: Value) -> Value:
    parts = (keys, places, cast(e, as_bits(e, x), "i32"))
    return layout.concatenate(e, [e.reshape(part, (1, *x.shape)) for part in parts], 0)


def _floats(e: Emitter, bits: Value, dtype: str) -> Value:
    return as_float(e, cast(e, bits, f"i{8 * item_bytes(dtype)}"), dtype)


def _padded(e: Emitter, x: Value, shape: tuple[int, ...]) -> Value:
    return layout.pad(e, x, [(0, room - size) for room, size in zip(shape, x.shape, strict=True)], _LAST)


def _merge(e: Emitter, first: Value, second: Value) -> Value:
    """A stage orders each element with the one half the length away, and then interleaves the halves."""
    _, half, lanes = shape = first.shape
    state, plane = e.variable((3, 2 * half, lanes), "i32"), half * lanes
    strides = dense_strides(state.shape)
    e.write(first, state, 0, strides)
    e.write(e.read(second, shape, plane - lanes, (plane, -lanes, 1)), state, plane, strides)
    with e.loop(half.bit_length()):
        low, high = (e.read(state, shape, start, strides) for start in (0, plane))
        low_key, high_key, low_place, high_place = (
            e.read(state, (1, half, lanes), part * plane) for part in range(4)
        )
        low_key = e.elementwise("add", low_key, compare(e, "gt", low_place, high_place, "i32"))
        swaps = compare(e, "gt", low_key, high_key, "i32")
        change = e.elementwise("mul", e.elementwise("xor", low, high), swaps)
        for start, side in ((0, low), (lanes, high)):
            e.write(e.elementwise("xor", side, change), state, start, (2 * plane, 2 * lanes, 1))
    return e.settle(state)
