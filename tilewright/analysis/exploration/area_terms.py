"""The blocks of a design, and the quantities that each block's LUTs grow with."""

import re

from tilewright.fpga.board.description import Board
from tilewright.isa.machine import Architecture
from tilewright.isa.pipeline import float_lanes

#: A number for each term of each block.
Terms = dict[str, dict[str, float]]

#: Yosys names a cell after a signal near it. The first pattern found in that name gives the cell's block.
_BLOCKS = {
    "board": re.compile(r"^system\.(link|shared|memory)\."),
    # A port's rotator is often named after the reader that it feeds.
    "scratchpad": re.compile(r"\.(scratchpad|\w*reader|\w*writer|input_fetcher|weight_loader|parameters)\."),
    "array": re.compile(r"\.matrix\.(\w*array|edge|accumulator|results)\."),
    "drain": re.compile(r"\.matrix\.drain\."),
    "vector": re.compile(r"\.vector\."),
}
#: A block RAM holds this many rows of one bit. Deeper memories need multiplexers behind them.
_DEEPEST_RAM = 16384


def block_of(cell_name: str) -> str:
    return next((block for block, pattern in _BLOCKS.items() if pattern.search(cell_name)), "control")


def lut_terms(arch: Architecture, board: Board | None) -> Terms:
    terms = {
        block: {name: arch.cores * amount for name, amount in amounts.items()}
        for block, amounts in _core_terms(arch).items()
    }
    terms["control"] |= {"registers": 1, "arbiter": arch.cores - 1}
    if board:
        terms["board"] = {"link": 1, "sdram": board.description.sdram is not None, "bus": arch.bus_bytes}
    return terms


def _core_terms(arch: Architecture) -> Terms:
    line, cols, floats = arch.line_bytes, arch.cols, arch.floats
    memories, rows = arch.banks * line, arch.bank_bytes // line
    return {
        "array": {
            "elements": arch.rows * cols,
            "columns": cols,
            "window": arch.depthwise_taps * cols,
            "edge": max(arch.rows, cols),
            "float elements": floats * arch.float_rows * cols,
        },
        "drain": {
            "walk": 1,
            "lanes": arch.drain_lanes,
            "channel choice": cols - arch.drain_lanes,
            "table choice": arch.drain_lanes * line,
            "float lanes": floats * arch.drain_lanes,
        },
        "vector": {
            "walk": 1,
            "lanes": arch.vector_lanes,
            "line": line,
            "float lanes": floats * float_lanes(arch),
        },
        "scratchpad": {
            "ports": 1,
            "line": line,
            "rotators": line * _log2(line),
            "bank choice": memories,
            "row choice": memories * _log2(rows),
            "depth choice": memories * (rows // _DEEPEST_RAM if rows > _DEEPEST_RAM else 0),
            "float conversions": floats * cols,
        },
        "control": {
            "core": 1,
            "addresses": _log2(arch.sram_bytes),
            "bus": arch.bus_bytes,
            "bank choice": memories,
            "float instructions": floats,
        },
    }


def _log2(power: int) -> int:
    return power.bit_length() - 1
