"""What the scratchpad holds over time, on a coarse grid."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tilewright.analysis.profiling.recording import Activity
from tilewright.analysis.profiling.traffic import CONSTANTS, contents_of
from tilewright.isa.footprint import Footprint

FREE, CONSTANT, LOADED, COMPUTED = range(4)


def occupancy(
    activities: Iterable[Activity], sram_bytes: int, cycles: int, shape: tuple[int, int]
) -> NDArray[np.uint8]:
    """One core's map, by address and time. Bytes are in use from their write until their last read.

    A strided access counts from its first byte to its last.
    """
    rows, columns = shape
    grid = np.zeros(shape, np.uint8)
    # For each row, what was written there last, and the column up to which the grid shows that.
    held, shown, kernel = [FREE] * rows, [0] * rows, 0

    def rows_of(place: Footprint) -> range:
        return range(place.base * rows // sram_bytes, min((place.end - 1) * rows // sram_bytes + 1, rows))

    for each in sorted(activities, key=lambda activity: activity.end):
        if each.kernel != kernel:
            held, kernel = [FREE] * rows, each.kernel
        first, end = each.first * columns // cycles, -(-each.end * columns // cycles)
        places = [place for place in each.issued.places.values() if place.space == "sram"]
        for row in (row for place in places if not place.writes for row in rows_of(place)):
            if shown[row] < end:
                grid[row, shown[row] : end], shown[row] = held[row], end
        for written in (rows_of(place) for place in places if place.writes):
            kind = _kind(each)
            for row in written:
                grid[row, first:end], held[row], shown[row] = kind, kind, end
    return grid


def _kind(writer: Activity) -> int:
    if writer.issued.spec.unit != "load":
        return COMPUTED
    return CONSTANT if contents_of(writer.issued) == CONSTANTS else LOADED
