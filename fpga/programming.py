"""Loads a bitstream into a board with openFPGALoader."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tilewright.fpga.bitstream import BITSTREAM_NAME
from tilewright.fpga.board.description import Board
from tilewright.fpga.errors import FlowError
from tilewright.isa.errors import InputError

_PATIENCE_SECONDS = 600
_HEADER_BYTES, _PREAMBLE = 4096, b"\xff\xff\xbd\xb3"


def program_board(bitstream: str | os.PathLike[str], board: Board, *, flash: bool = False) -> None:
    """`bitstream` may be a build's folder. Without `flash`, it lasts until the power goes."""
    path = Path(bitstream, BITSTREAM_NAME) if os.path.isdir(bitstream) else Path(bitstream)
    _check_bitstream(path, board)
    if board.description.loader is None:
        raise InputError(
            f"the description of {board.name} lacks `loader`, the board's name in openFPGALoader"
        )
    loader = shutil.which(os.environ.get("OPENFPGALOADER", "openFPGALoader"))
    if loader is None:
        raise InputError("openFPGALoader is not installed; put it on PATH, or name it in OPENFPGALOADER")
    command = [loader, "--board", board.description.loader, *["--write-flash"] * flash, str(path.absolute())]
    try:
        status = subprocess.call(
            command, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise FlowError(f"openFPGALoader did not finish within {_PATIENCE_SECONDS} s") from None
    if status:
        raise FlowError(f"openFPGALoader failed with status {status}; is the board plugged in?")


def _check_bitstream(path: Path, board: Board) -> None:
    try:
        with path.open("rb") as file:
            comments, preamble, _ = file.read(_HEADER_BYTES).partition(_PREAMBLE)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; `tilewright fpga build` makes it") from None
    if not preamble:
        raise InputError(f"{path} is not an ECP5 bitstream")
    if f"Part: {board.device.part}-".encode() not in comments:
        raise InputError(f"{path} is not for the {board.device.part} of the board {board.name}")
