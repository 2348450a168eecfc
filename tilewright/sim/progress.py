"""Says now and then how far long work has come."""

import logging
import subprocess
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

#: Work that ends sooner says nothing. Later lines come ever more rarely, up to the longest pause.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 3.0, 15.0
_POLL_SECONDS = 0.25


class Progress:
    def __init__(self, what: str, state: Callable[[], str]) -> None:
        self._what, self._state = what, state
        self._start = time.monotonic()
        self._due = FIRST_PAUSE_SECONDS

    def tick(self) -> None:
        """Cheap enough to call for every instruction."""
        elapsed = time.monotonic() - self._start
        if elapsed >= self._due:
            self._due = elapsed + min(elapsed, LONGEST_PAUSE_SECONDS)
            log.info("  %s: %s (%.0f s)", self._what, self._state(), elapsed)


def wait_for(process: "subprocess.Popen[bytes]", tick: Callable[[], None]) -> int:
    """The exit status. `tick` is called a few times a second until there is one."""
    while True:
        try:
            return process.wait(_POLL_SECONDS)
        except subprocess.TimeoutExpired:
            tick()
