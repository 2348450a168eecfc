"""Which logic cells may share a tile, and the first legal place for every block."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numba import njit

from tilewright.fpga.errors import FlowError
from tilewright.fpga.placer.fabric import TILE_CELLS, Fabric
from tilewright.fpga.placer.netlist import FLIP_FLOP, RAM_WRITER, Cell, Floats, Ints, Netlist, net_at

# The columns of `Tiles.traits`. Side 0 is the LUT's, and 1 that of the flip-flop or a LUT RAM's writer.
_SIDE, _USES_M, _SLICE_CONTROL, _TILE_CONTROL, _POLARITY = range(5)
FREE = -1


class Tiles(NamedTuple):
    """Logic cell z of tile (x, y) is slot `(y * width + x) * 8 + z`; `occupants[slot]` is what it holds.

    Block b has the cells `members[starts[b] : starts[b + 1]]` and begins at `slots[b]`.
    """

    width: int
    logic: Ints
    occupants: Ints
    slots: Ints
    starts: Ints
    members: Ints
    block: Ints
    offset: Ints
    alignment: Ints
    traits: Ints


def legalise(netlist: Netlist, fabric: Fabric, wanted: Floats) -> Tiles:
    """Puts each block of logic cells as near as it can be to where it is `wanted`, the largest first."""
    members = np.flatnonzero(netlist.alignment[netlist.block])
    members = members[np.argsort(netlist.block[members], kind="stable")]
    sizes = np.bincount(netlist.block[members], minlength=len(netlist.alignment))
    controls: dict[Hashable, int] = {}
    width, height = fabric.logic.shape
    tiles = Tiles(
        width=width,
        logic=fabric.logic.T.ravel().astype(np.int64),
        occupants=np.full((fabric.logic.size * TILE_CELLS, 2), FREE),
        slots=np.full(len(sizes), FREE),
        starts=np.concatenate([[0], sizes.cumsum()]),
        members=members,
        block=netlist.block,
        offset=netlist.offset,
        alignment=netlist.alignment,
        traits=np.array([_traits(cell, controls) for cell in netlist.cells], np.int64),
    )
    steps = np.mgrid[-width:width, -height:height].reshape(2, -1).T
    steps = steps[np.argsort((steps**2).sum(axis=1), kind="stable")]
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    if not _place_all(tiles, order, np.rint(wanted).astype(np.int64), steps):
        raise FlowError("the design's logic does not fit the chip's tiles")
    return tiles


def _traits(cell: Cell, controls: dict[Hashable, int]) -> tuple[int, ...]:
    def control(*names: str) -> int:
        key = tuple((name, cell["parameters"].get(name) or net_at(cell, name)) for name in names)
        return controls.setdefault(key, len(controls) + 1)

    def polarity(clock: str, other: str) -> int:
        return 1 + (cell["parameters"].get(clock) == "INV") + 2 * (cell["parameters"].get(other) == "INV")

    uses_m = int(net_at(cell, "M") is not None)
    if cell["type"] == FLIP_FLOP:
        in_tile = control("CLK", "CLKMUX", "LSR", "LSRMUX", "SRMODE")
        return 1, uses_m, control("CE", "CEMUX", "GSR"), in_tile, polarity("CLKMUX", "LSRMUX")
    if cell["type"] == RAM_WRITER:
        return 1, 0, 0, 0, 0
    mode = cell["parameters"].get("MODE")
    # The slice that writes a LUT RAM can hold no flip-flop, so it clashes with every control.
    return 0, uses_m, -(mode == "RAMW_BLOCK"), 0, polarity("WCKMUX", "WREMUX") if mode == "DPRAM" else 0


@njit(cache=True, inline="always")
def _clashes(traits: Ints, cell: int, other: int, column: int) -> bool:
    mine, theirs = traits[cell, column], traits[other, column]
    return bool(mine != 0 and theirs != 0 and mine != theirs)


@njit(cache=True, inline="always")
def fits(tiles: Tiles, block: int, slot: int) -> bool:
    """Whether a block that is in no place may begin at `slot`."""
    traits, occupants = tiles.traits, tiles.occupants
    for member in range(tiles.starts[block], tiles.starts[block + 1]):
        cell = tiles.members[member]
        own, side = slot + tiles.offset[cell], traits[cell, _SIDE]
        if (
            not 0 <= own < len(occupants)
            or not tiles.logic[own // TILE_CELLS]
            or occupants[own, side] != FREE
        ):
            return False
        partner = occupants[own, 1 - side]
        if partner != FREE and traits[cell, _USES_M] and traits[partner, _USES_M]:
            return False
        for near in range(own - own % TILE_CELLS, own - own % TILE_CELLS + TILE_CELLS):
            for half in range(2):
                other = occupants[near, half]
                if other != FREE and (
                    _clashes(traits, cell, other, _TILE_CONTROL)
                    or _clashes(traits, cell, other, _POLARITY)
                    or (near // 2 == own // 2 and _clashes(traits, cell, other, _SLICE_CONTROL))
                ):
                    return False
    return True


@njit(cache=True, inline="always")
def put(tiles: Tiles, block: int, slot: int) -> None:
    tiles.slots[block] = slot
    for member in range(tiles.starts[block], tiles.starts[block + 1]):
        cell = tiles.members[member]
        tiles.occupants[slot + tiles.offset[cell], tiles.traits[cell, _SIDE]] = cell


@njit(cache=True, inline="always")
def lift(tiles: Tiles, block: int) -> None:
    for member in range(tiles.starts[block], tiles.starts[block + 1]):
        cell = tiles.members[member]
        tiles.occupants[tiles.slots[block] + tiles.offset[cell], tiles.traits[cell, _SIDE]] = FREE


@njit(cache=True, inline="always")
def occupant(tiles: Tiles, cell: int, slot: int) -> int:
    """The block that holds the place which `cell` would take if its own block began at `slot`."""
    own = slot + tiles.offset[cell]
    other = tiles.occupants[own, tiles.traits[cell, _SIDE]] if own < len(tiles.occupants) else FREE
    return FREE if other == FREE else int(tiles.block[other])


@njit(cache=True)
def _place_all(tiles: Tiles, order: Ints, wanted: Ints, steps: Ints) -> bool:
    for block in order:
        for step in range(len(steps)):
            x, y = wanted[block, 0] + steps[step, 0], wanted[block, 1] + steps[step, 1]
            for z in range(0, TILE_CELLS if 0 <= x < tiles.width else 0, tiles.alignment[block]):
                slot = (y * tiles.width + x) * TILE_CELLS + z
                if tiles.slots[block] == FREE and fits(tiles, block, slot):
                    put(tiles, block, slot)
            if tiles.slots[block] != FREE:
                break
        else:
            return False
    return True
