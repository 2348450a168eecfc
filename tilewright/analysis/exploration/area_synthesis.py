"""Measures a machine's area with Yosys, by the flow of `tilewright fpga build`."""

import json
import os
from collections import Counter, defaultdict
from pathlib import Path

from tilewright.analysis.exploration.area_hard_blocks import dsps
from tilewright.analysis.exploration.area_terms import block_of
from tilewright.fpga.board.description import Board
from tilewright.fpga.board.top import elaborate_board
from tilewright.fpga.fit import Resources
from tilewright.fpga.flow import SYNTHESIS_SECONDS, synthesise
from tilewright.fpga.tools import find_tool
from tilewright.hw.parts.clocks import ungated
from tilewright.hw.top import Top
from tilewright.isa.machine import Machine

#: The flow's time limit suits a design of this many DSPs; a larger one gets more in proportion.
_ORDINARY_DSPS = 80


def synthesised_area(
    machine: Machine, folder: str | os.PathLike[str], board: Board | None = None
) -> Resources:
    """Leaves Yosys's files in `folder`. It takes minutes, and raises `FlowError` if Yosys fails."""
    find_tool("yosys")
    timeout = SYNTHESIS_SECONDS * max(1, dsps(machine) / _ORDINARY_DSPS)
    design = elaborate_board(machine, board).rtlil if board else Top(ungated(machine))
    return Resources.of_cells(synthesise(design, Path(folder), timeout=timeout))


def luts_by_block(folder: Path) -> dict[str, int]:
    """Shares out all the LUTs of the netlist that `synthesised_area` left in `folder`."""
    blocks: dict[str, Counter[str]] = defaultdict(Counter)
    for name, cell in json.loads((folder / "top.json").read_text())["modules"]["top"]["cells"].items():
        blocks[block_of(name)][cell["type"]] += 1
    return {block: Resources.of_cells(blocks[block]).luts for block in sorted(blocks)}
