"""Detailed placement: short random moves and swaps, kept when they shorten the wires."""

import numpy as np
from numba import njit

from tilewright.fpga.placer.fabric import TILE_CELLS
from tilewright.fpga.placer.netlist import Floats, Ints, Netlist
from tilewright.fpga.placer.spreading import Spread
from tilewright.fpga.placer.tiles import FREE, Tiles, fits, lift, occupant, put
from tilewright.fpga.placer.timing import Timing
from tilewright.fpga.placer.wires import spanning_trees

_ROUNDS = 50
_MOVES_PER_BLOCK = 20
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 1.2, 0.1
_TIMING_STRENGTH = 6.0
#: Leaving a tile costs as much as this many more tiles of wire.
_EXIT = 1.0
#: Cells keep the room that spreading gave them, within squares of this many tiles a side.
_BIN = 3
_CROWDING_COST = 12.0


def anneal(netlist: Netlist, tiles: Tiles, spread: Spread, timing: Timing, rng: np.random.Generator) -> None:
    """Improves `tiles`."""
    movable = np.flatnonzero(tiles.slots != FREE)
    bins = tiles.width // _BIN + 1, len(tiles.logic) // tiles.width // _BIN + 1
    room = np.zeros(bins)
    usable = np.flatnonzero(tiles.logic)
    np.add.at(room, (usable % tiles.width // _BIN, usable // tiles.width // _BIN), 1.0)

    def locate() -> Floats:
        blocks, numbers = spread.blocks.copy(), tiles.slots[movable] // TILE_CELLS
        blocks[movable] = np.stack([numbers % tiles.width, numbers // tiles.width], axis=1)
        return netlist.locate(blocks)

    for temperature in np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, _ROUNDS):
        places = locate()
        wires, pressed = (
            spanning_trees(netlist.starts, netlist.pins, places),
            timing.press(places, _TIMING_STRENGTH),
        )
        ends = np.concatenate([wires, pressed.ends])
        weights = np.concatenate([np.ones(len(wires)), pressed.weights])
        between = netlist.block[ends[:, 0]] != netlist.block[ends[:, 1]]
        ends, weights = np.concatenate([ends[between], ends[between, ::-1]]), np.tile(weights[between], 2)
        order = np.argsort(netlist.block[ends[:, 0]], kind="stable")
        starts = np.searchsorted(netlist.block[ends[order, 0]], np.arange(len(tiles.slots) + 1))
        whole = np.rint(places).astype(np.int64)
        excess = -room
        np.add.at(excess, tuple((whole // _BIN).T), spread.areas)
        links = starts, ends[order], weights[order]
        _sweep(tiles, movable, links, whole, spread.areas, excess, temperature, rng.integers(1 << 31))


@njit(cache=True, inline="always")
def _wire_cost(links: tuple[Ints, Ints, Floats], places: Ints, block: int) -> float:
    starts, ends, weights = links
    cost = 0.0
    for link in range(starts[block], starts[block + 1]):
        one, other = ends[link, 0], ends[link, 1]
        length = abs(places[one, 0] - places[other, 0]) + abs(places[one, 1] - places[other, 1])
        cost += weights[link] * (length + _EXIT * (length > 0))
    return cost


@njit(cache=True, inline="always")
def _shift(tiles: Tiles, places: Ints, areas: Floats, excess: Floats, block: int, dx: int, dy: int) -> float:
    """Moves a block's coordinates, and gives the change in the cost of crowding."""
    change = 0.0
    for member in range(tiles.starts[block], tiles.starts[block + 1]):
        cell = tiles.members[member]
        x, y = places[cell, 0] // _BIN, places[cell, 1] // _BIN
        places[cell, 0] += dx
        places[cell, 1] += dy
        to_x, to_y = places[cell, 0] // _BIN, places[cell, 1] // _BIN
        if x != to_x or y != to_y:
            change -= max(excess[x, y], 0) ** 2 + max(excess[to_x, to_y], 0) ** 2
            excess[x, y] -= areas[cell]
            excess[to_x, to_y] += areas[cell]
            change += max(excess[x, y], 0) ** 2 + max(excess[to_x, to_y], 0) ** 2
    return _CROWDING_COST * change


@njit(cache=True, _nrt=False)
def _sweep(
    tiles: Tiles,
    movable: Ints,
    links: tuple[Ints, Ints, Floats],
    places: Ints,
    areas: Floats,
    excess: Floats,
    temperature: float,
    seed: int,
) -> None:
    np.random.seed(seed)
    for _ in range(_MOVES_PER_BLOCK):
        for block in movable:
            dice, origin = np.random.randint(1 << 30), tiles.slots[block]
            reach = 1 << dice % 3
            dx, dy = (dice >> 2) % (2 * reach + 1) - reach, (dice >> 12) % (2 * reach + 1) - reach
            z = (dice >> 24) % TILE_CELLS // tiles.alignment[block] * tiles.alignment[block]
            slot = (origin // TILE_CELLS + dy * tiles.width + dx) * TILE_CELLS + z
            if (
                not 0 <= slot < len(tiles.occupants)
                or not 0 <= origin // TILE_CELLS % tiles.width + dx < tiles.width
            ):
                continue
            # The first block in the way, if any, is offered the place that this one leaves.
            other = FREE
            for member in range(tiles.starts[block], tiles.starts[block + 1]):
                found = occupant(tiles, tiles.members[member], slot)
                if found != FREE and found != block:
                    other = found
                    break
            if other != FREE and (tiles.slots[other] != slot or origin % tiles.alignment[other]):
                continue
            lift(tiles, block)
            if other != FREE:
                lift(tiles, other)
            legal = fits(tiles, block, slot)
            if legal and other != FREE:
                put(tiles, block, slot)
                legal = fits(tiles, other, origin)
                lift(tiles, block)
            if legal:
                change = -_wire_cost(links, places, block) + _shift(
                    tiles, places, areas, excess, block, dx, dy
                )
                change += _wire_cost(links, places, block)
                if other != FREE:
                    change += -_wire_cost(links, places, other)
                    change += _shift(tiles, places, areas, excess, other, -dx, -dy)
                    change += _wire_cost(links, places, other)
                if change > 0 and change > -temperature * np.log(np.random.random() + 1e-12):
                    legal = False
                    _shift(tiles, places, areas, excess, block, -dx, -dy)
                    if other != FREE:
                        _shift(tiles, places, areas, excess, other, dx, dy)
            put(tiles, block, slot if legal else origin)
            if other != FREE:
                put(tiles, other, origin if legal else slot)
