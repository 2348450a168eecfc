"""Boxes of indices, and ways to cut a shape into them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from tilewright.isa.numbers import ceil_div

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
        # A tile cannot be empty, so a window wholly in the padding gets one input that lies beyond it.
        return (inside, inside.start - first) if inside else (range(1), extent)
