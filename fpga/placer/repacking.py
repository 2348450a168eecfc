"""Prepares nextpnr's packed netlist to pass through its packer again, unchanged.

nextpnr can skip packing, but then it forgets the unconnected inputs of hard blocks and does not tie them off.
"""

from itertools import count
from typing import Any

from tilewright.fpga.placer.netlist import FLIP_FLOP, LUT, net_at

_PASS_D = "1111111100000000"


def prepare(module: dict[str, Any]) -> None:
    """Call before placing, as it adds cells."""
    cells = module["cells"]
    lut_outputs = {net_at(cell, "F") for cell in cells.values() if cell["type"] == LUT}
    new_nets = count(1 + max(bit for net in module["netnames"].values() for bit in net["bits"]))
    for name, cell in list(cells.items()):
        if bel := cell["attributes"].pop("NEXTPNR_BEL", None):
            cell["attributes"]["BEL"] = bel
        if cell["type"] == FLIP_FLOP and (source := net_at(cell, "M")) and source in lut_outputs:
            # The packer would now join it to that LUT, not knowing why it declined to the first time.
            net = next(new_nets)
            cell["connections"] |= {"M": [], "DI": [net]}
            cell["port_directions"]["DI"] = "input"
            cells[f"{name}$feed"] = {
                "type": LUT,
                "parameters": {"INITVAL": _PASS_D},
                "attributes": {},
                "port_directions": {"D": "input", "F": "output"},
                "connections": {"D": [source], "F": [net]},
            }


def finish(module: dict[str, Any]) -> None:
    """Call after placing. The packer expects every flip-flop's data at DI, and moves it back to M itself."""
    for cell in module["cells"].values():
        if cell["type"] == FLIP_FLOP and net_at(cell, "M"):
            cell["connections"]["DI"] = cell["connections"].pop("M")
            cell["port_directions"]["DI"] = cell["port_directions"].pop("M")
