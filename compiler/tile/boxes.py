"""Boxes of indices, and ways to cut a shape into them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product

from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Region

Box = tuple[range, ...]


def pieces(length: int, size: int, start: int = 0) -> list[range]:
    return [range(start + first, start + min(first + size, length)) for first in range(0, length, size)]


def even_size(length: int, limit: int) -> int:
    """The size, at most `limit`, that cuts `length` into the fewest pieces most evenly."""
    return ceil_div(length, ceil_div(length, max(limit, 1)))


def boxes(shape: tuple[int, ...], sizes: tuple[int, ...]) -> Iterator[Box]:
    return product(*(pieces(length, size) for length, size in zip(shape, sizes, strict=True)))


def innermost_first(shape: tuple[int, ...], limit: int) -> tuple[int, ...]:
    """The sizes of a box of at most `limit` elements that keeps rows as long as it can."""
    sizes = []
    for length in reversed(shape):
        sizes.append(even_size(length, limit))
        limit = limit // length
    return tuple(reversed(sizes))


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def whole_box(shape: tuple[int, ...]) -> Box:
    return tuple(map(range, shape))


def broadcast_box(box: Box, shape: tuple[int, ...]) -> Box:
    """What it reads of an operand of that shape."""
    return tuple(range(1) if length == 1 else axis for axis, length in zip(box, shape, strict=True))


def cut(length: int, unit: int, parts: int) -> list[range]:
    """Into that many parts of whole units, the longer first."""
    each, longer = divmod(ceil_div(length, unit), parts)
    ends = [min((part * each + min(part, longer)) * unit, length) for part in range(parts + 1)]
    return [range(start, stop) for start, stop in pairwise(ends)]


def regular(region: Region) -> Region:
    """With a stride for each axis of size 1 that steps over the axes within it."""
    strides, span = [], 1
    for size, stride in zip(region.shape[::-1], region.strides[::-1], strict=True):
        strides.append(stride if size > 1 else span)
        span = max(span, size * strides[-1])
    return replace(region, strides=tuple(strides[::-1]))


@dataclass(frozen=True)
class WindowAxis:
    """One axis of a sliding window over `length` inputs, the first of which has `pad` positions before it."""

    length: int
    stride: int = 1
    dilation: int = 1
    pad: int = 0

    def extent(self, outputs: int, taps: int) -> int:
        return (outputs - 1) * self.stride + (taps - 1) * self.dilation + 1

    def most_inputs(self, outputs: int, taps: int) -> int:
        return min(self.extent(outputs, taps), self.length)

    def inputs(self, outputs: range, taps: range) -> tuple[range, int]:
        """The inputs that those outputs read through those taps, and the padding before them."""
        first = outputs.start * self.stride + taps.start * self.dilation - self.pad
        extent = self.extent(len(outputs), len(taps))
        inside = range(max(first, 0), min(first + extent, self.length))
        # A tile cannot be empty, so a window wholly in the padding gets the nearest input, beyond its end.
        nearest = 0 if first < 0 else self.length - 1
        return (inside, inside.start - first) if inside else (range(nearest, nearest + 1), extent)

    def band(self, outputs: range, of: int, taps: int) -> range:
        """The inputs that those outputs read, and any that the next band would leave out."""
        inside = self.inputs(outputs, range(taps))[0]
        following = (
            self.length if outputs.stop == of else min(outputs.stop * self.stride - self.pad, self.length)
        )
        return range(inside.start, max(inside.stop, following))
