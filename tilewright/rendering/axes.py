"""The axes of a chart."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_TICKS = 6


@dataclass(frozen=True)
class Axis:
    """Maps the values from `ticks[0]` to `ticks[-1]` onto the positions from `start` to `end`."""

    ticks: tuple[float, ...]
    start: float
    end: float
    logarithmic: bool = False

    @classmethod
    def linear(cls, values: Iterable[float], start: float, end: float) -> "Axis":
        """From zero to a round number that is no less than any value."""
        top = max(values, default=0) or 1
        unit = 10.0 ** math.floor(math.log10(top / _MOST_TICKS))
        step = next(unit * factor for factor in (1, 2, 5, 10) if top <= unit * factor * _MOST_TICKS)
        return cls(tuple(step * n for n in range(math.ceil(top / step) + 1)), start, end)

    @classmethod
    def log(cls, values: Iterable[float], start: float, end: float) -> "Axis":
        """Over the powers of ten around the positive values."""
        powers = [math.log10(value) for value in values if value > 0] or [0]
        low = math.floor(min(powers))
        high = max(math.ceil(max(powers)), low + 1)
        return cls(tuple(10.0**power for power in range(low, high + 1)), start, end, logarithmic=True)

    def __call__(self, value: float) -> float:
        """A value beyond the axis is at its end."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        share = math.log(value / low, high / low) if self.logarithmic else (value - low) / (high - low)
        return round(self.start + share * (self.end - self.start), 2)


def short_number(value: float) -> str:
    """A tick's label, such as 1.5M."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"
