"""The geometry of sliding windows."""

from dataclasses import dataclass, replace

import numpy as np

from tilewright.isa.dtypes import Array


@dataclass(frozen=True)
class Slide:
    """A window's movement along one axis of `size` elements, padded `before` and `after`."""

    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        return (self.before + self.size + self.after - self.span) // self.stride + 1

    def padded_same(self) -> "Slide":
        """Padded to give ceil(size / stride) positions; an odd element goes after."""
        total = max((self.size - 1) // self.stride * self.stride + self.span - self.size, 0)
        return replace(self, before=total // 2, after=total - total // 2)

    def simplified(self) -> "Slide":
        """The same windows, with the least stride and dilation that give them."""
        room = self.before + self.size + self.after - self.span
        return replace(
            self, stride=min(self.stride, room + 1), dilation=self.dilation if self.kernel > 1 else 1
        )

    def trimmed(self) -> "Slide":
        """An undilated window without the taps that are padding at every position."""
        leading = max(self.before - (self.positions - 1) * self.stride, 0)
        trailing = max(self.kernel - self.before - self.size, 0)
        kernel = self.kernel - leading - trailing
        return replace(self, kernel=kernel, before=self.before - leading, after=self.after - trailing)

    def coverage(self) -> Array:
        """How many elements an undilated window covers at each position."""
        starts = np.arange(self.positions) * self.stride - self.before
        return np.minimum(starts + self.kernel, self.size) - np.maximum(starts, 0)


def window_attributes(rows: Slide, columns: Slide) -> dict[str, tuple[int, ...]]:
    return {
        "stride": (rows.stride, columns.stride),
        "padding": (rows.before, columns.before, rows.after, columns.after),
    }
