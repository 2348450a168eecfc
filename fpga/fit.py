"""Refuses a design that its FPGA cannot hold, as early as that can be known."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

from tilewright.fpga.board.description import Board
from tilewright.fpga.placer.fabric import TILE_CELLS, load_fabric
from tilewright.fpga.tools import find_tool
from tilewright.hw.ports import unit_instructions
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine

_BLOCK_RAM_BYTES = 2048
#: A 32-bit product takes four 18-bit multipliers.
_DSPS_PER_DRAIN_LANE = 4
#: The LUTs that each of Yosys's cells occupies.
_LUTS = {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6}


@dataclass(frozen=True)
class Resources:
    luts: int
    dsps: int
    brams: int

    @classmethod
    def of_cells(cls, cells: Counter[str]) -> "Resources":
        """Packing adds up to a tenth to the LUTs."""
        return cls(
            sum(cells[kind] * luts for kind, luts in _LUTS.items()), cells["MULT18X18D"], cells["DP16KD"]
        )


def least_resources(machine: Machine, board: Board) -> Resources:
    """What the sizes alone show to be needed."""
    arch, has_array = machine.arch, bool(unit_instructions(machine, "matrix"))
    # Each byte of each bank's line is a memory of its own, as is each column of the sums and of their queue.
    brams = max(arch.sram_bytes // _BLOCK_RAM_BYTES, arch.banks * arch.line_bytes) + has_array * 2 * arch.cols
    brams = arch.cores * brams + (board.description.block_ram_kib or 0) * 1024 // _BLOCK_RAM_BYTES
    return Resources(0, has_array * (arch.macs + arch.cores * _DSPS_PER_DRAIN_LANE * arch.drain_lanes), brams)


@cache
def part_resources(part: str) -> Resources:
    """All that a part such as LFE5U-85F has."""
    find_tool("nextpnr-ecp5")  # The database comes with it.
    fabric = load_fabric(part)
    return Resources(
        TILE_CELLS * int(fabric.logic.sum()), len(fabric.sites["MULT18X18D"]), len(fabric.sites["DP16KD"])
    )


def check_fit(needed: Resources, machine: Machine, board: Board) -> None:
    present = part_resources(board.device.part)
    memory = ", or block_ram_kib in the board's description" if board.description.block_ram_kib else ""
    limits = (
        (needed.dsps, present.dsps, "DSPs", "array.rows, array.cols, drain.lanes or vector.lanes"),
        (needed.brams, present.brams, "block RAMs", f"sram.kib or sram.banks{memory}"),
        (needed.luts, present.luts, "LUTs", "vector.lanes, drain.lanes or sram.banks"),
    )
    shortages = [
        f"  it needs at least {need:,} {what}, and the {board.device.part} has {has:,}; lower {keys}"
        for need, has, what, keys in limits
        if need > has
    ]
    if shortages:
        heading = (
            f"{machine.arch.name} does not fit the board {board.name}; choose another --arch, or use --set:"
        )
        if machine.arch.cores > 1:
            shortages.append(
                f"  each of its {machine.arch.cores} cores has its own, so you may also lower cores"
            )
        raise InputError("\n".join([heading, *shortages]))
