"""The counting events. The n-th wait for one always meets its n-th signal."""

from collections import Counter

from tilewright.golden.sequencer import Issued, MachineFault
from tilewright.golden.timing.clock import Clock, Log, Waiting
from tilewright.isa.machine import Machine

#: Cycles from a retirement until its tokens can be taken.
TOKEN_LATENCY = 2


class Events:
    def __init__(self, clock: Clock, machine: Machine) -> None:
        self._bits = machine.limits.event_bits
        self._given: dict[tuple[str, str], Log[int]] = {
            (giver, taker): Log(clock) for giver in machine.units for taker in machine.units
        }
        self._taken: Counter[tuple[str, str]] = Counter()
        #: The cycle in which the last token of all has been counted.
        self.settled = 0

    def give(self, issued: Issued, retired: int) -> None:
        for taker in issued.instruction.signal:
            event = issued.spec.unit, taker
            self._given[event].add(retired + TOKEN_LATENCY)
            self.settled = max(self.settled, retired + TOKEN_LATENCY)
            if len(self._given[event].entries) - self._taken[event] >> self._bits:
                raise MachineFault("event_overflow", issued.pc)

    def take(self, issued: Issued) -> Waiting[int]:
        """The first cycle in which the instruction has all its tokens."""
        cycle = 0
        for giver in sorted(issued.instruction.wait):
            event = giver, issued.spec.unit
            cycle = max(cycle, (yield from self._given[event].entry(self._taken[event])))
            self._taken[event] += 1
        return cycle
