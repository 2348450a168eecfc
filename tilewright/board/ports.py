"""A byte stream to a board."""

import time
from contextlib import suppress
from typing import Protocol

from tilewright.board.errors import LinkError
from tilewright.isa.errors import InputError


class Port(Protocol):
    """Times are the board's, in seconds. `latency` is the most that the port adds to a round trip."""

    name: str
    baud: int
    latency: float
    simulated: bool

    def now(self) -> float: ...

    def write(self, data: bytes) -> None: ...

    def read(self, timeout: float) -> bytes:
        """What has arrived, after waiting at most about `timeout` for something."""

    def close(self) -> None: ...


class SerialPort:
    """A device such as /dev/ttyUSB0, for this process alone."""

    latency, simulated = 0.25, False
    _POLL_SECONDS, _WRITE_SECONDS = 0.02, 10

    def __init__(self, name: str, baud: int) -> None:
        try:
            import serial
        except ModuleNotFoundError:
            raise InputError("pyserial is not installed; run `pip install pyserial`") from None
        self.name, self.baud = name, baud
        try:
            self._serial = serial.Serial(
                name, baud, timeout=self._POLL_SECONDS, write_timeout=self._WRITE_SECONDS, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot open the port {name}: {getattr(error, 'strerror', None) or error}"
            ) from None
        # An FTDI bridge otherwise holds a short reply for 16 ms. Not every driver or system has the setting.
        with suppress(ValueError, NotImplementedError, AttributeError):
            self._serial.set_low_latency_mode(True)

    def now(self) -> float:
        return time.monotonic()

    def write(self, data: bytes) -> None:
        try:
            self._serial.write(data)
        except OSError as error:
            raise self._cut(error) from None

    def read(self, timeout: float) -> bytes:
        try:
            return self._serial.read(max(self._serial.in_waiting, 1))
        except OSError as error:
            raise self._cut(error) from None

    def close(self) -> None:
        self._serial.close()

    def _cut(self, error: OSError) -> LinkError:
        return LinkError(f"the link on {self.name} was cut: {error}")
