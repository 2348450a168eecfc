"""The counting events, within cores and between them. The n-th wait for one always meets its n-th signal."""

from collections import Counter, defaultdict

from tilewright.golden.machine.sequencer import Issued, MachineFault
from tilewright.golden.timing.clock import Clock, Log, Waiting
from tilewright.isa.execution import cores_in
from tilewright.isa.machine import Machine

#: Cycles from a retirement until its tokens can be taken.
TOKEN_LATENCY = 2

#: A core with a giving and a taking unit, or a giving and a taking core.
_Event = tuple[int, str, str] | tuple[int, int]


class Events:
    def __init__(self, clock: Clock, machine: Machine) -> None:
        self._bits = machine.limits.event_bits
        self._given: dict[_Event, Log[int]] = defaultdict(lambda: Log(clock))
        self._taken: Counter[_Event] = Counter()
        #: The cycle in which the last token of all has been counted.
        self.settled = 0

    def give(self, issued: Issued, retired: int) -> None:
        events: list[_Event] = [
            (issued.core, issued.spec.unit, consumer) for consumer in issued.instruction.signal
        ]
        events += [
            (issued.core, consumer) for consumer in cores_in(issued.instruction.fields.get("to_cores", 0))
        ]
        for event in events:
            self._given[event].add(retired + TOKEN_LATENCY)
            self.settled = max(self.settled, retired + TOKEN_LATENCY)
            if len(self._given[event].entries) - self._taken[event] >> self._bits:
                raise MachineFault("event_overflow", issued.pc, issued.core)

    def take(self, issued: Issued) -> Waiting[int]:
        """The first cycle in which the instruction has all its tokens."""
        events: list[_Event] = [
            (issued.core, producer, issued.spec.unit) for producer in sorted(issued.instruction.wait)
        ]
        events += [
            (producer, issued.core) for producer in cores_in(issued.instruction.fields.get("from_cores", 0))
        ]
        cycle = 0
        for event in events:
            cycle = max(cycle, (yield from self._given[event].entry(self._taken[event])))
            self._taken[event] += 1
        return cycle
