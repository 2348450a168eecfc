"""Opens a session on the port that a user names."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilewright.board.ports import SerialPort
from tilewright.board.session import Session
from tilewright.fpga.board.description import Board, load_board
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine

SIMULATED = "sim"


@contextmanager
def session_on(port: str | Session | None, machine: Machine, board: Board | None) -> Iterator[Session]:
    """Opens a port for the time of the block, or checks a session that stays open."""
    if port is None:
        raise InputError("say where the board is with --port DEV, or simulate it with --port sim")
    if isinstance(port, str):
        with connect(port, machine, board=board) as session:
            yield session
    elif port.machine.identity != machine.identity:
        raise InputError(f"the session is with {port.machine.arch.name}, not {machine.arch.name}")
    else:
        yield port


def connect(port: str, machine: Machine | None = None, *, board: Board | None = None) -> Session:
    """`port` is a serial device, or `sim` for the board's whole design under Verilator.

    A real board states its own clock and memory, so there `board` gives only the baud rate.
    """
    machine, board = machine or load_machine(), board or load_board()
    if port.lower() != SIMULATED:
        return Session(SerialPort(port, board.description.baud), machine)
    from tilewright.board.simulated import SimulatedPort
    from tilewright.board.testbench import build_board

    return Session(SimulatedPort(build_board(machine, board), board), machine)
