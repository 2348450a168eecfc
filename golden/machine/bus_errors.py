"""Where external memory answers with an error: at the `failing` addresses, and beyond its end."""

from tilewright.isa.execution import Job
from tilewright.isa.footprint import Footprint
from tilewright.isa.machine import WORD_BYTES, Machine


class BusErrors:
    """A bus word fails as a whole, if its first address does."""

    def __init__(self, machine: Machine, job: Job, failing: range = range(0)) -> None:
        start, stop = (end + -end % machine.arch.bus_bytes for end in (failing.start, failing.stop))
        self._failing, self._bytes, self._code = range(start, stop), len(job.memory), job.segments[0]

    def hit(self, place: Footprint) -> bool:
        if place.space != "external":
            return False
        if place.end > self._bytes:
            return True
        if not self._failing or place.end <= self._failing.start or self._failing.stop <= place.base:
            return False
        addresses = place.addresses()
        return bool(((addresses >= self._failing.start) & (addresses < self._failing.stop)).any())

    def first_in_code(self, pc: int) -> int | None:
        """The first word of the program, from `pc` on, that cannot be fetched."""
        address, first = self._code.base + pc * WORD_BYTES, self._bytes
        if self._failing and address < self._failing.stop:
            first = min(first, self._failing.start)
        word = (max(first, address) - self._code.base) // WORD_BYTES
        return word if word < self._code.length // WORD_BYTES else None
