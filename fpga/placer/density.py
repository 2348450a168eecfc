"""Treats cells as like charges, whose field pushes them from crowded tiles to empty ones."""

import numpy as np
from numba import njit
from scipy import fft, ndimage

from tilewright.fpga.placer.fabric import Fabric
from tilewright.fpga.placer.netlist import Floats


class Density:
    def __init__(self, fabric: Fabric) -> None:
        # Rows of hard blocks would split the field into strips, so they only thin out the rows around them.
        self._room = ndimage.uniform_filter1d(fabric.logic.astype(float), 5, axis=1)
        across, down = (np.pi * np.arange(size) / size for size in fabric.logic.shape)
        squares = across[:, None] ** 2 + down[None, :] ** 2
        squares[0, 0] = np.inf
        self._response = np.exp(-squares / 4) / squares
        self.overflow = 1.0

    def gradient(self, places: Floats, areas: Floats, *, real: int) -> Floats:
        """The energy's slope at each charge. Sets `overflow`, the share of the first `real` with no room."""
        cells = _deposit(places[:real], areas[:real], self._room.shape)
        charge = cells + _deposit(places[real:], areas[real:], self._room.shape) - self._room
        excess = ndimage.uniform_filter(cells - self._room, 2)
        self.overflow = float(np.maximum(excess, 0).sum() / cells.sum())
        potential = fft.idctn(fft.dctn(charge) * self._response)
        return _sample(np.stack(np.gradient(potential), axis=-1), places) * areas[:, None]


@njit(cache=True)
def _cell_of(position: float, size: int) -> tuple[int, float]:
    inside = min(max(position, 0.0), size - 1.001)
    return int(inside), inside - int(inside)


@njit(cache=True)
def _deposit(places: Floats, areas: Floats, shape: tuple[int, ...]) -> Floats:
    grid = np.zeros(shape)
    for i in range(len(areas)):
        (x, right), (y, lower) = _cell_of(places[i, 0], shape[0]), _cell_of(places[i, 1], shape[1])
        grid[x, y] += areas[i] * (1 - right) * (1 - lower)
        grid[x + 1, y] += areas[i] * right * (1 - lower)
        grid[x, y + 1] += areas[i] * (1 - right) * lower
        grid[x + 1, y + 1] += areas[i] * right * lower
    return grid


@njit(cache=True)
def _sample(field: Floats, places: Floats) -> Floats:
    values = np.empty_like(places)
    for i in range(len(places)):
        (x, right), (y, lower) = (
            _cell_of(places[i, 0], field.shape[0]),
            _cell_of(places[i, 1], field.shape[1]),
        )
        for axis in range(2):
            top = field[x, y, axis] * (1 - right) + field[x + 1, y, axis] * right
            bottom = field[x, y + 1, axis] * (1 - right) + field[x + 1, y + 1, axis] * right
            values[i, axis] = top * (1 - lower) + bottom * lower
    return values
