"""Global placement: descends on wire length plus a density penalty that grows until everything has room."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from tilewright.fpga.placer.density import Density
from tilewright.fpga.placer.fabric import TILE_CELLS, Fabric, Site
from tilewright.fpga.placer.netlist import Floats, Ints, Netlist
from tilewright.fpga.placer.timing import Timing
from tilewright.fpga.placer.wires import Links, demand, spanning_trees

_STEPS = 1600
#: The share of a tile's logic cells that is used where wires are no concern.
_FILL = 0.8
#: The share of the chip that cells may swell to.
_MOST_OF_CHIP = 0.92
#: Wires over a tile, in one direction, above which its cells swell. The fabric has about 80.
_COMFORTABLE_WIRES = 26.0
_TIMING_STRENGTH = 3.0
_FIRST_PENALTY, _LAST_PENALTY = 0.01, 150.0
_PAD_WEIGHT = 3.0
_MOMENTUM = 0.93
_RATE = 0.25


@dataclass(frozen=True)
class Spread:
    """Each block's x and y, the tiles that each cell claims, and each hard cell's site."""

    blocks: Floats
    areas: Floats
    sites: dict[int, Site]


def spread(netlist: Netlist, fabric: Fabric, timing: Timing, rng: np.random.Generator) -> Spread:
    density, size, real = Density(fabric), np.array(fabric.logic.shape), len(netlist.cells)
    tiles, count = int(fabric.logic.sum()), len(netlist.alignment)
    natural = _natural_areas(netlist)
    areas = _limited(natural, natural * _FILL, tiles)
    # Fillers have no wires; they take up the room that the design leaves, so that it stays compact.
    owner = np.concatenate([netlist.block, count + np.arange(tiles)])
    blocks = np.concatenate([size / 2 + rng.normal(0, 1, (count, 2)), rng.uniform(1, size - 2, (tiles, 2))])
    upper = np.tile(size - 3.0, (len(blocks), 1))
    np.minimum.at(upper[:, 0], netlist.block, size[0] - 3 - netlist.offset // TILE_CELLS)
    fixed, fixed_places = list(netlist.fixed), np.array(list(netlist.fixed.values())).reshape(-1, 2)
    # A net's wire grows faster with its pins than its bounding box does.
    net_weights = np.maximum(np.diff(netlist.starts) / 3, 1) ** 0.4
    # Paths through pads are not timed, so their nets are simply kept short.
    net_weights[np.logical_or.reduceat(np.isin(owner[netlist.pins], fixed), netlist.starts[:-1])] *= (
        _PAD_WEIGHT
    )
    pins = np.bincount(owner[netlist.pins], minlength=len(blocks))
    velocity, links = np.zeros_like(blocks), Links(np.zeros((0, 2), np.int64), np.zeros(0))
    sites: dict[int, Site] = {}

    for step in range(_STEPS):
        progress = step / _STEPS
        blocks[fixed] = fixed_places
        places = np.concatenate([netlist.locate(blocks), blocks[count:]])
        if step % 10 == 0 and progress > 0.3:
            links = timing.press(places, _TIMING_STRENGTH)
        if step % 10 == 0 and progress < 0.7:
            sites = _assign_sites(netlist, fabric, places)
        if step % 40 == 0 and 0.5 < progress < 0.85:
            areas = _limited(_swollen(netlist, fabric, places, areas, natural), natural * _FILL, tiles)

        charges = np.concatenate([areas, np.full(tiles, 1 - areas.sum() / tiles)])
        penalty, smoothing = _FIRST_PENALTY * (_LAST_PENALTY / _FIRST_PENALTY) ** progress, 8 * 0.06**progress
        slopes = penalty * density.gradient(places, charges, real=real)
        _add_wire_slopes(netlist.starts, netlist.pins, net_weights, places, smoothing, slopes)
        stiffness = _add_link_slopes(links.ends, links.weights, places, smoothing, slopes)
        stiffness = np.bincount(owner, stiffness / smoothing + penalty * charges) + pins / smoothing + 1e-9
        gradient = np.stack([np.bincount(owner, slopes[:, axis]) for axis in range(2)], axis=1)
        velocity = _MOMENTUM * velocity - np.clip(_RATE * gradient / stiffness[:, None], -0.5, 0.5)
        blocks = np.clip(blocks + velocity, 2, upper)

        hard, grip = netlist.block[list(sites)], min(1.0, 0.002 * 500 ** (progress / 0.7))
        blocks[hard] += grip * (np.array([(s.x, s.y) for s in sites.values()]).reshape(-1, 2) - blocks[hard])
    blocks[fixed] = fixed_places
    return Spread(blocks[:count], areas, sites)


def _natural_areas(netlist: Netlist) -> Floats:
    """Cells that share a logic cell share its area."""
    _, shared, sharers = np.unique(
        netlist.block << 20 | netlist.offset, return_inverse=True, return_counts=True
    )
    return (netlist.alignment[netlist.block] > 0) / sharers[shared] / TILE_CELLS / _FILL


def _limited(areas: Floats, least: Floats, tiles: int) -> Floats:
    """Takes back from the swelling what the chip has no room for."""
    most = _MOST_OF_CHIP * tiles
    if least.sum() >= most:
        return least * most / least.sum()
    return least + (areas - least) * min(1.0, (most - least.sum()) / (areas - least).sum())


def _swollen(netlist: Netlist, fabric: Fabric, places: Floats, areas: Floats, natural: Floats) -> Floats:
    wires = demand(spanning_trees(netlist.starts, netlist.pins, places), places, fabric.logic.shape)
    crowding = ndimage.gaussian_filter(wires.max(axis=2), 1.5) / _COMFORTABLE_WIRES
    local = ndimage.map_coordinates(crowding, places[: len(areas)].T, order=1, mode="nearest")
    return np.clip(areas * np.clip(local, 0.8, 1.5) ** 0.5, natural, 4 * natural)


def _assign_sites(netlist: Netlist, fabric: Fabric, places: Floats) -> dict[int, Site]:
    assigned: dict[int, Site] = {}
    for kind, sites in fabric.sites.items():
        cells = netlist.of_type(kind)
        offsets = places[cells, None] - np.array([(site.x, site.y) for site in sites])
        chosen = zip(*linear_sum_assignment((offsets**2).sum(axis=2)), strict=True)
        assigned |= {int(cells[cell]): sites[site] for cell, site in chosen}
    return assigned


@njit(cache=True, fastmath=True)
def _add_wire_slopes(
    starts: Ints, pins: Ints, weights: Floats, places: Floats, smoothing: float, slopes: Floats
) -> None:
    """Of each net's bounding box, whose edges are smoothed as a logarithm of a sum of exponentials."""
    rising = np.exp((places - places.max() / 2) / smoothing)
    falling = 1 / rising
    for net in range(len(weights)):
        for axis in range(2):
            high = low = 0.0
            for pin in pins[starts[net] : starts[net + 1]]:
                high += rising[pin, axis]
                low += falling[pin, axis]
            high, low = weights[net] / high, weights[net] / low
            for pin in pins[starts[net] : starts[net + 1]]:
                slopes[pin, axis] += rising[pin, axis] * high - falling[pin, axis] * low


@njit(cache=True, fastmath=True)
def _add_link_slopes(ends: Ints, weights: Floats, places: Floats, smoothing: float, slopes: Floats) -> Floats:
    """Also gives the weight that hangs on each cell."""
    totals = np.zeros(len(places))
    for link in range(len(weights)):
        one, other = ends[link, 0], ends[link, 1]
        totals[one] += weights[link]
        totals[other] += weights[link]
        for axis in range(2):
            gap = places[one, axis] - places[other, axis]
            pull = weights[link] * gap / np.sqrt(gap * gap + 4 * smoothing * smoothing)
            slopes[one, axis] += pull
            slopes[other, axis] -= pull
    return totals
