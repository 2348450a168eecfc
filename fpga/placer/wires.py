"""Estimates of the wires that a placement needs."""

from typing import NamedTuple

import numpy as np
from numba import njit

from tilewright.fpga.placer.netlist import Floats, Ints


class Links(NamedTuple):
    """Pairs of cells, each costing its weight for every tile between them."""

    ends: Ints
    weights: Floats


@njit(cache=True)
def spanning_trees(starts: Ints, pins: Ints, places: Floats) -> Ints:
    """The pairs of cells that join each net with the least wire."""
    ends = np.empty((len(pins) - len(starts) + 1, 2), np.int64)
    count = 0
    for net in range(len(starts) - 1):
        rest = pins[starts[net] + 1 : starts[net + 1]].copy()
        latest = pins[starts[net]]
        nearest, distance = np.full(len(rest), latest), np.full(len(rest), np.inf)
        for left in range(len(rest), 0, -1):
            best = 0
            for i in range(left):
                step = abs(places[rest[i], 0] - places[latest, 0]) + abs(
                    places[rest[i], 1] - places[latest, 1]
                )
                if step < distance[i]:
                    distance[i], nearest[i] = step, latest
                if distance[i] < distance[best]:
                    best = i
            latest = rest[best]
            ends[count, 0], ends[count, 1] = nearest[best], latest
            count += 1
            rest[best], nearest[best], distance[best] = rest[left - 1], nearest[left - 1], distance[left - 1]
    return ends


def lengths(ends: Ints, places: Floats) -> Floats:
    return np.abs(places[ends[:, 0]] - places[ends[:, 1]]).sum(axis=1)


def demand(ends: Ints, places: Floats, shape: tuple[int, ...]) -> Floats:
    """The horizontal and the vertical wires over each tile, with every link spread evenly over its box."""
    corners = np.clip(np.rint(places[ends]).astype(np.int64), 0, np.array(shape) - 1)
    low, high = corners.min(axis=1), corners.max(axis=1) + 1
    spans = np.abs(places[ends[:, 0]] - places[ends[:, 1]]) / (high - low).prod(axis=1, keepdims=True)
    changes = np.zeros((shape[0] + 1, shape[1] + 1, 2))
    for xs, ys, sign in ((low, low, 1), (low, high, -1), (high, low, -1), (high, high, 1)):
        np.add.at(changes, (xs[:, 0], ys[:, 1]), sign * spans)
    return changes.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
