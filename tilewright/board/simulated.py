"""The serial port of a simulated board."""

import math
import struct
import subprocess
import tempfile
from pathlib import Path

from tilewright.fpga.board.description import Board
from tilewright.sim.errors import SimulationError

_ORDER, _ANSWER = struct.Struct("<II"), struct.Struct("<QII")
_LONGEST_STEP = 1 << 20
_RESET_SECONDS = 20e-6


class SimulatedPort:
    """Time passes only while the host reads. `leds` has a bit set for each that has ever been lit.

    The SDRAM starts with the contents of the file `sdram`, or else with junk.
    """

    name, latency, simulated = "sim", 0.0001, True

    def __init__(self, simulation: Path, board: Board, *, sdram: Path | None = None) -> None:
        self.baud, self.leds = board.description.baud, 0
        self._hertz, self._cycles, self._unsent = board.clock_mhz * 1e6, 0, b""
        self._complaints = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            [simulation, repr(self._hertz / self.baud), *([f"+memory={sdram}"] if sdram else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            bufsize=0,
        )
        self.read(_RESET_SECONDS)

    def now(self) -> float:
        return self._cycles / self._hertz

    def write(self, data: bytes) -> None:
        self._unsent += data

    def read(self, timeout: float) -> bytes:
        assert self._process.stdin
        order = (
            _ORDER.pack(len(self._unsent), min(math.ceil(timeout * self._hertz), _LONGEST_STEP))
            + self._unsent
        )
        self._unsent = b""
        try:
            while order:
                order = order[self._process.stdin.write(order) :]
        except BrokenPipeError:
            raise self._stopped() from None
        self._cycles, self.leds, count = _ANSWER.unpack(self._receive(_ANSWER.size))
        return self._receive(count)

    def close(self) -> None:
        with self._process:
            self._process.kill()
        self._complaints.close()

    def _receive(self, count: int) -> bytes:
        assert self._process.stdout
        data = b""
        while len(data) < count:
            if not (more := self._process.stdout.read(count - len(data))):
                raise self._stopped()
            data += more
        return data

    def _stopped(self) -> SimulationError:
        self._complaints.seek(0)
        said = self._complaints.read().decode(errors="replace").strip()
        return SimulationError(
            f"the simulated board stopped: {said or f'exit status {self._process.wait()}'}"
        )
