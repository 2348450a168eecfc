"""Amounts over time."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tilewright.golden.timing.history import Interval


class Tally:
    """Sums intervals, which may overlap, between any two cycles."""

    def __init__(self, intervals: Iterable[Interval]) -> None:
        first, end, amount = np.array([(0, 1, 0), *(i for i in intervals if i[1] > i[0])], float).T
        edges, rate = np.concatenate([first, end]), amount / (end - first)
        order = np.argsort(edges)
        rates = np.cumsum(np.concatenate([rate, -rate])[order])
        self._edges = edges[order]
        self._totals = np.append(0, np.cumsum(rates[:-1] * np.diff(self._edges)))

    def between(self, first: int, end: int) -> int:
        before, after = np.interp((first, end), self._edges, self._totals)
        return round(after - before)

    def rates(self, cycles: int, bins: int) -> NDArray[np.float64]:
        """The amount per cycle in each of so many equal parts of a run."""
        edges, width = np.linspace(0, max(cycles, 1), bins + 1, retstep=True)
        return np.asarray(np.diff(np.interp(edges, self._edges, self._totals)).clip(0) / width)
