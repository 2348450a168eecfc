"""A tile whose elements are scattered is loaded in whole spans of its source, and rearranged on the chip."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import Architecture


class Staging(NamedTuple):
    """The load copies bytes of that `shape`, with strides `inside` and `outside` the scratchpad.

    The tile's own elements then lie `strides` apart, within so many `bytes`.
    """

    shape: tuple[int, ...]
    inside: tuple[int, ...]
    outside: tuple[int, ...]
    strides: tuple[int, ...]
    bytes: int


def staging(shape: Sequence[int], source: Sequence[int], dtype: str, arch: Architecture) -> Staging:
    """A span takes in gaps shorter than a bus word. `source` has strides in elements, none negative."""
    size = span = item_bytes(dtype)
    strides, outer = [stride * size for stride in source], list[tuple[int, int, int]]()
    total = span
    for axis in sorted(range(len(shape)), key=source.__getitem__):
        if not outer and strides[axis] < span + arch.bus_bytes:
            total = span = span + (shape[axis] - 1) * strides[axis]
        elif shape[axis] > 1:
            outer.insert(0, (shape[axis], total, strides[axis]))
            strides[axis], total = total, total * shape[axis]
    counts, inside, outside = zip(*outer, (span, 1, 1), strict=True)
    return Staging(counts, inside, outside, tuple(strides), total)
