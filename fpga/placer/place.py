"""The placer's steps in order."""

from typing import Any

import numpy as np

from tilewright.fpga.placer import repacking
from tilewright.fpga.placer.annealing import anneal
from tilewright.fpga.placer.fabric import TILE_CELLS, Fabric
from tilewright.fpga.placer.netlist import FLIP_FLOP, LUT, RAM_WRITER, read_netlist
from tilewright.fpga.placer.spreading import spread
from tilewright.fpga.placer.tiles import legalise
from tilewright.fpga.placer.timing import Timing

_BEL_NAMES = {LUT: "K{half}", FLIP_FLOP: "FF{half}", RAM_WRITER: "RAMW"}


def place(module: dict[str, Any], fabric: Fabric, *, seed: int) -> None:
    """Gives the cells of a packed module their `BEL` attributes."""
    repacking.prepare(module)
    netlist, rng = read_netlist(module), np.random.default_rng(seed)
    timing = Timing(netlist)
    rough = spread(netlist, fabric, timing, rng)
    tiles = legalise(netlist, fabric, rough.blocks)
    anneal(netlist, tiles, rough, timing, rng)
    slots = tiles.slots[netlist.block] + netlist.offset
    for index, cell in enumerate(netlist.cells):
        if index in rough.sites:
            cell["attributes"]["BEL"] = rough.sites[index].bel
        elif name := _BEL_NAMES.get(cell["type"]):
            tile, z = divmod(int(slots[index]), TILE_CELLS)
            y, x = divmod(tile, tiles.width)
            cell["attributes"]["BEL"] = f"X{x}/Y{y}/SLICE{'ABCD'[z // 2]}.{name.format(half=z % 2)}"
    repacking.finish(module)
