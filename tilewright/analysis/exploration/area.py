"""Predicts what Yosys would count for a machine on an ECP5."""

import json
from functools import cache
from pathlib import Path

from tilewright.analysis.exploration.area_hard_blocks import brams, dsps
from tilewright.analysis.exploration.area_terms import Terms, lut_terms
from tilewright.fpga.board.description import Board
from tilewright.fpga.fit import Resources, part_resources
from tilewright.isa.machine import Architecture, Machine

MODEL_PATH = Path(__file__).with_name("area_model.json")
#: Packing adds a tenth to Yosys's LUTs, and the placer needs a fifth of the chip free.
_USABLE_LUTS = 0.8 / 1.1


def predict_area(machine: Machine, board: Board | None = None) -> Resources:
    """The accelerator alone, or with a board's link and memory."""
    return Resources(predict_luts(_weights(), machine.arch, board), dsps(machine), brams(machine, board))


def capacity(board: Board) -> Resources:
    """The most that `predict_area(machine, board)` may be for the machine to fit."""
    part = part_resources(board.device.part)
    return Resources(int(part.luts * _USABLE_LUTS), part.dsps, part.brams)


def predict_luts(weights: Terms, arch: Architecture, board: Board | None) -> int:
    terms = lut_terms(arch, board)
    return round(
        sum(weights[block][name] * amount for block in terms for name, amount in terms[block].items())
    )


@cache
def _weights() -> Terms:
    return json.loads(MODEL_PATH.read_text())["luts_per_term"]
