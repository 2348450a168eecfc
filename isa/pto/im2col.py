"""The feature map and the filter that TIMG2COL's attributes describe."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tilewright.isa.pto.ir import dense_strides


@dataclass(frozen=True)
class Im2col:
    """`map` is N, D, C1, H, W, C0, and `padding` is top, left, bottom, right."""

    map: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Im2col":
        return cls(*(attributes[field.name] for field in fields(cls)))

    @property
    def padded(self) -> tuple[int, ...]:
        """Images, C1, H, W and C0, with the padding."""
        batch, depth, groups, height, width, lanes = self.map
        top, left, bottom, right = self.padding
        return batch * depth, groups, top + height + bottom, left + width + right, lanes

    @property
    def rows(self) -> tuple[int, ...]:
        """A row of the matrix is an image, and the filter's place down and across it."""
        axes = zip(self.padded[2:4], self.kernel, self.stride, self.dilation, strict=True)
        return self.padded[0], *((size - gap * (taps - 1) - 1) // step + 1 for size, taps, step, gap in axes)

    @property
    def columns(self) -> tuple[int, ...]:
        return self.map[2], *self.kernel, self.map[5]

    @property
    def shape(self) -> tuple[int, int]:
        return math.prod(self.rows), math.prod(self.columns)

    @property
    def strides(self) -> tuple[int, ...]:
        """Through the padded map, for each axis of `rows` and then of `columns`."""
        image, group, down, across, _ = dense_strides(self.padded)
        moves = down * self.stride[0], across * self.stride[1]
        strides = image, *moves, group, down * self.dilation[0], across * self.dilation[1], 1
        return tuple(s * (size > 1) for s, size in zip(strides, self.rows + self.columns, strict=True))
