"""A packed netlist as arrays, with its cells gathered into the blocks that must move as one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright.fpga.placer.fabric import TILE_CELLS

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Cell = dict[str, Any]

LUT, FLIP_FLOP, RAM_WRITER = "TRELLIS_COMB", "TRELLIS_FF", "TRELLIS_RAMW"
_HARD = ("DP16KD", "MULT18X18D")
_RAM_PARTS = {
    **{f"DPRAM_COMB{index}": index for index in range(4)},
    **{"RAMW_BLOCK0": 4, "RAMW_BLOCK1": 5, "RAMW_SLICE": 4},
}
CLOCK_PORTS = ("CLK", "WCK", "CLKA", "CLKB", "CLKI", "CLKFB")


@dataclass(frozen=True)
class Netlist:
    """`cells[c]` lies `offset[c]` logic cells along its row from the start of `block[c]`.

    A block starts at a multiple of its `alignment`; that is 0 for one that is not made of logic cells.
    `fixed` gives the tile of each block that is already placed. Net n joins the cells
    `pins[starts[n] : starts[n + 1]]`, its driver first. Clocks and constants are not among the nets.
    """

    cells: list[Cell]
    drivers: dict[int, tuple[int, str]]
    block: Ints
    offset: Ints
    alignment: Ints
    fixed: dict[int, tuple[int, int]]
    starts: Ints
    pins: Ints

    def of_type(self, kind: str) -> Ints:
        return np.flatnonzero([cell["type"] == kind for cell in self.cells])

    def locate(self, blocks: Floats) -> Floats:
        """Each cell's x and y, in tiles, from each block's."""
        cells = blocks[self.block]
        cells[:, 0] += self.offset // TILE_CELLS
        return cells


def ports(cell: Cell, direction: str) -> Iterator[tuple[str, int]]:
    """The connected ports, each with its net."""
    for port, bits in cell["connections"].items():
        if bits and cell["port_directions"][port] == direction:
            yield port, bits[0]


def net_at(cell: Cell, port: str) -> int | None:
    bits = cell["connections"].get(port)
    return bits[0] if bits else None


def read_netlist(module: dict[str, Any]) -> Netlist:
    """From a module of `nextpnr-ecp5 --pack-only --write`. Cells that nextpnr can place last are left out."""
    named = {
        name: cell
        for name, cell in module["cells"].items()
        if cell["type"] in (LUT, FLIP_FLOP, RAM_WRITER, *_HARD) or "BEL" in cell["attributes"]
    }
    names, cells = list(named), list(named.values())
    drivers = {net: (index, port) for index, cell in enumerate(cells) for port, net in ports(cell, "output")}
    block, offset = np.full(len(cells), -1), np.zeros(len(cells), np.int64)
    alignments: list[int] = []
    for alignment, members in _clusters(names, cells, drivers):
        if block[next(iter(members))] < 0:
            block[list(members)], offset[list(members)] = len(alignments), list(members.values())
            alignments.append(alignment)
    for index, cell in enumerate(cells):
        if (net := net_at(cell, "DI")) and cell["type"] == FLIP_FLOP:
            block[index], offset[index] = block[drivers[net][0]], offset[drivers[net][0]]

    fixed = {}
    for index, cell in enumerate(cells):
        if place := re.match(r"X(\d+)/Y(\d+)/", cell["attributes"].get("BEL", "")):
            fixed[int(block[index])] = int(place[1]), int(place[2])
    nets = _nets(names, cells, drivers, block)
    starts, pins = np.cumsum([0, *map(len, nets)]), np.array([pin for net in nets for pin in net], np.int64)
    return Netlist(cells, drivers, block, offset, np.array(alignments), fixed, starts, pins)


def _clusters(
    names: list[str], cells: list[Cell], drivers: dict[int, tuple[int, str]]
) -> Iterator[tuple[int, dict[int, int]]]:
    """Candidate blocks, larger ones first, as an alignment and each member's offset."""

    def source(index: int, port: str) -> int:
        return drivers[cells[index]["connections"][port][0]][0]

    def having(port: str) -> list[int]:
        return [index for index, cell in enumerate(cells) if cell["type"] == LUT and net_at(cell, port)]

    following = {source(index, "FCI"): index for index in having("FCI")}
    for first in sorted(following.keys() - following.values()):
        chain = [first]
        while chain[-1] in following:
            chain.append(following[chain[-1]])
        yield TILE_CELLS, {index: place for place, index in enumerate(chain)}
    rams: dict[str, dict[int, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        ram, _, part = name.rpartition("$")
        if part in _RAM_PARTS:
            rams[ram][index] = _RAM_PARTS[part]
    yield from ((TILE_CELLS, members) for members in rams.values())
    for index in having("FXA"):
        near, far = source(index, "FXB"), source(index, "FXA")
        yield 4, {near: 0, index: 1, far: 2, source(far, "F1"): 3}
    for index in having("F1"):
        yield 2, {index: 0, source(index, "F1"): 1}
    for index, cell in enumerate(cells):
        if cell["type"] != FLIP_FLOP or not net_at(cell, "DI"):
            yield int(cell["type"] in (LUT, FLIP_FLOP)), {index: 0}


def _nets(
    names: list[str], cells: list[Cell], drivers: dict[int, tuple[int, str]], block: Ints
) -> list[list[int]]:
    users: dict[int, dict[int, None]] = defaultdict(dict)
    for index, cell in enumerate(cells):
        for port, net in ports(cell, "input"):
            if net in drivers and port not in CLOCK_PORTS:
                users[net][index] = None
    nets = [[drivers[net][0], *sinks] for net, sinks in users.items()]
    return [net for net in nets if len(set(block[net])) > 1 and not names[net[0]].startswith("$PACKER_")]
