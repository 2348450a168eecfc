"""The designs that the models of area and energy are fitted to, and those that they are judged by."""

import random
from typing import NamedTuple

from tilewright.fpga.board.description import Board, load_board
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine

_ULX3S, _ECPIX5 = "ulx3s-85f", "ecpix5-85f"


class Design(NamedTuple):
    """A machine's sizes, and perhaps a board around it."""

    rows: int
    cols: int
    kib: int
    banks: int
    bus_bits: int
    vector_lanes: int
    drain_lanes: int
    taps: int
    cores: int = 1
    floats: bool = False
    board: str | None = None
    #: Without fused instructions and most counters, as `g0` is.
    lean: bool = False
    #: With the instructions and the gated clocks of `g4`.
    later: bool = False

    @property
    def name(self) -> str:
        parts = [
            f"{self.rows}x{self.cols}, {self.kib} KiB in {self.banks} banks, {self.bus_bits}-bit bus",
            f"lanes {self.vector_lanes}/{self.drain_lanes}, taps {self.taps}",
            self.cores > 1 and f"{self.cores} cores",
            self.floats and "floats",
            self.lean and "lean",
            self.later and "as g4",
            self.board,
        ]
        return ", ".join(part for part in parts if part)

    def machine(self) -> Machine:
        sizes = {
            "array.rows": self.rows,
            "array.cols": self.cols,
            "sram.kib": self.kib,
            "sram.banks": self.banks,
            "bus.bits": self.bus_bits,
            "vector.lanes": self.vector_lanes,
            "drain.lanes": self.drain_lanes,
            "depthwise.taps": self.taps,
            "cores": self.cores,
            "float": int(self.floats),
            **dict.fromkeys(("vector.fused", "counters.full"), int(not self.lean)),
        }
        return load_machine(
            "g4" if self.later else "g1", settings=[f"{key}={value}" for key, value in sizes.items()]
        )

    def load_board(self) -> Board | None:
        return load_board(self.board) if self.board else None


#: Mostly small, as synthesis is slow, and each large in other ways.
FITTED = (
    Design(8, 8, 128, 4, 32, 1, 2, 3),
    Design(4, 4, 32, 2, 32, 1, 1, 1, board=_ULX3S, lean=True),
    Design(6, 12, 128, 2, 128, 2, 1, 2, board=_ECPIX5),
    Design(4, 7, 512, 2, 64, 4, 2, 4, board=_ULX3S),
    Design(13, 5, 256, 8, 32, 1, 4, 6),
    Design(4, 4, 64, 4, 32, 1, 1, 2, cores=2),
    Design(4, 4, 32, 2, 32, 1, 1, 1, floats=True),
    Design(6, 8, 64, 4, 64, 4, 2, 3, later=True),
)
#: The first is `g2`. These take less time than `HELD_OUT`, whose small RAMs would be made of flip-flops.
CHECKED_IN_SILICON = (
    Design(16, 16, 256, 8, 64, 8, 16, 3),
    Design(12, 8, 64, 2, 64, 2, 2, 1),
    Design(5, 4, 128, 8, 32, 2, 4, 3),
)


def _deal(seed: int, *sizes: tuple[int, ...]) -> tuple[Design, ...]:
    """Shuffles each size's values and deals one to each design, so that all sizes vary."""
    rng = random.Random(seed)
    hands = zip(*(rng.sample(values, len(values)) for values in sizes), strict=True)
    return tuple(Design._make([*hand, False, None, False, False]) for hand in hands)


HELD_OUT = _deal(
    1,
    (4, 7, 8, 12, 16),  # rows
    (4, 8, 10, 12, 16),  # columns
    (32, 64, 128, 128, 256),  # KiB
    (2, 2, 4, 4, 8),  # banks
    (32, 32, 64, 64, 128),  # bus bits
    (1, 1, 2, 2, 4),  # vector lanes
    (1, 2, 2, 4, 4),  # drain lanes
    (1, 2, 3, 3, 4),  # taps
    (1, 1, 1, 1, 2),  # cores
)
