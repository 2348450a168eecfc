"""One core's part in a run: the sequencer feeds the queues, and events decide what may go next."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

import numpy as np

from tilewright.golden.machine.bus_errors import BusErrors
from tilewright.golden.machine.core import Core
from tilewright.golden.machine.memory import read, window
from tilewright.golden.machine.races import Clock, RaceChecker, RaceError, actor, merge
from tilewright.golden.machine.sequencer import EndlessLoops, Issued, MachineFault, Sequencer
from tilewright.golden.machine.unpack import BadStream
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job, Retired, cores_in, queue_name, queue_names
from tilewright.isa.machine import Machine
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS, SLIDING_ACTIONS, UNPACK_FAULT

SEQUENCER = "sequencer"
#: How many instructions a core runs before the next has its turn.
TURN_INSTRUCTIONS = 64
#: An instruction that passes this ends the run in the fault `timeout`, as the RTL's does at its cycle limit.
INSTRUCTION_BYTES_LIMIT = 1 << 28
_NO_BYTES = np.zeros(0, np.uint8)


class Shared:
    """What the cores of a run have in common."""

    def __init__(self, machine: Machine, job: Job, keep_trace: bool, failing: range = range(0)) -> None:
        self.machine, self.job, self.keep_trace = machine, job, keep_trace
        self.errors = BusErrors(machine, job, failing)
        self.external, self.races = job.memory.copy(), RaceChecker(machine, job)
        self.trace: dict[str, list[Retired]] = {queue: [] for queue in queue_names(machine)}
        self.peer_tokens: dict[tuple[int, int], deque[Clock]] = defaultdict(deque)
        #: Each spawned core's first word, and what it then knows.
        self.spawned: dict[int, tuple[int, Clock]] = {0: (0, (0,) * machine.arch.cores * len(machine.units))}
        #: Sees each instruction once it has run, with the bytes that it replaced and those that it wrote.
        self.on_retire: Callable[[Issued, Array, Array], None] | None = None
        #: The instruction at which a `RaceError` was raised.
        self.racing: Issued | None = None


class CoreRun:
    """Every instruction runs as soon as it has its tokens, so at each dispatch nothing else here can move."""

    def __init__(self, shared: Shared, number: int) -> None:
        self.shared, self.number, self.machine = shared, number, shared.machine
        machine, (start, known) = shared.machine, shared.spawned[number]
        self.core = Core(machine, shared.external)
        self.sequencer = Sequencer(
            machine, shared.job.code, shared.job.segments, number, start, shared.errors
        )
        self.queues: dict[str, deque[tuple[Issued, Clock]]] = {
            unit: deque() for unit in machine.units if unit != SEQUENCER
        }
        self.tokens: dict[tuple[str, str], deque[Clock]] = {
            (producer, consumer): deque() for producer in machine.units for consumer in machine.units
        }
        self.known: dict[str, Clock] = dict.fromkeys(machine.units, known)
        self.started = dict.fromkeys(machine.units, 0)
        self.halted = self.spins = False
        self.pc, self._endless = start, EndlessLoops(self.sequencer)
        self._waiting: Issued | None = None

    def turn(self, most: int) -> Iterator[Issued]:
        """Goes on for up to `most` instructions, and yields each before it is dispatched."""
        self._run_queues()
        for _ in range(most):
            if self.halted or self.spins:
                return
            if self._waiting is None:
                self._waiting = self.sequencer.next()
                self.pc = self._waiting.pc
                yield self._waiting
            issued = self._waiting
            if issued.spec.unit == SEQUENCER:
                if not all(self._events_of(issued)):
                    return
                self._run_in_sequencer(issued)
            elif len(queue := self.queues[issued.spec.unit]) < self.machine.limits.queue_depth:
                queue.append((issued, self.known[SEQUENCER]))
            else:
                return
            self._waiting = None
            self._run_queues()
            self.halted, self.spins = issued.spec.action == "halt", self._endless.closes(issued)

    @property
    def queued(self) -> int:
        return sum(map(len, self.queues.values()))

    @property
    def stuck_pc(self) -> int | None:
        """Where the core waits, once nothing can move; None if it has finished."""
        return next(
            (queue[0][0].pc for queue in self.queues.values() if queue), None if self.halted else self.pc
        )

    def _run_in_sequencer(self, issued: Issued) -> None:
        self._start(issued, self.known[SEQUENCER])
        action, fields = issued.spec.action, issued.instruction.fields
        if action == "spawn" and not self.number:
            self.shared.spawned.setdefault(fields["core"], (fields["target"], self.known[SEQUENCER]))
        self.sequencer.act(
            issued, int(read(self.core.sram, issued.places["value"], "i32")[0]) if action == "fetch" else 0
        )
        if self.shared.on_retire:
            self.shared.on_retire(issued, _NO_BYTES, _NO_BYTES)
        self._signal(issued)

    def _run_queues(self) -> None:
        moved = True
        while moved:
            moved = False
            for queue in self.queues.values():
                while queue and all(self._events_of(queue[0][0])):
                    self._run_in_unit(*queue.popleft())
                    moved = True

    def _run_in_unit(self, issued: Issued, dispatched_after: Clock) -> None:
        shared = self.shared
        if _work(issued) > INSTRUCTION_BYTES_LIMIT:
            raise MachineFault("timeout", issued.pc)
        if any(map(shared.errors.hit, issued.places.values())):
            raise MachineFault("bus_error", issued.pc)
        self._start(issued, dispatched_after)
        replaced = self._at_result(issued) if shared.on_retire else _NO_BYTES
        try:
            data = self.core.execute(issued.instruction, issued.places)
        except RaceError as error:
            raise self._located(issued, error) from None
        except BadStream:
            raise MachineFault(UNPACK_FAULT, issued.pc) from None
        if shared.keep_trace:
            addresses = issued.places["d"].addresses() if data.size else np.zeros(0, np.int64)
            shared.trace[queue_name(self.number, issued.spec.unit)].append(
                Retired(issued.pc, addresses, data)
            )
        if shared.on_retire:
            shared.on_retire(issued, replaced, data)
        self._signal(issued)

    def _at_result(self, issued: Issued) -> Array:
        if (place := issued.places.get("d")) is None:
            return _NO_BYTES
        return window(self.core.external if place.space == "external" else self.core.sram, place).flatten()

    def _events_of(self, issued: Issued) -> list[deque[Clock]]:
        """Those from which the instruction takes a token."""
        events = [self.tokens[producer, issued.spec.unit] for producer in issued.instruction.wait]
        peers = cores_in(issued.instruction.fields.get("from_cores", 0))
        return events + [self.shared.peer_tokens[producer, self.number] for producer in peers]

    def _start(self, issued: Issued, dispatched_after: Clock) -> None:
        unit = self.machine.units[issued.spec.unit]
        known = merge(self.known[unit.name], dispatched_after)
        for event in self._events_of(issued):
            known = merge(known, event.popleft())
        self.known[unit.name] = known
        if not unit.overlaps or issued.spec.action == "sync":
            self.known[unit.name] = self._with_own_work(unit.name)
        try:
            self.shared.races.check(issued, self.known[unit.name])
        except RaceError as error:
            raise self._located(issued, error) from None
        self.started[unit.name] += 1
        if unit.name == SEQUENCER:
            self.known[SEQUENCER] = self._with_own_work(SEQUENCER)

    def _with_own_work(self, unit: str) -> Clock:
        clock, index = self.known[unit], actor(self.machine, self.number, unit)
        return (*clock[:index], self.started[unit], *clock[index + 1 :])

    def _signal(self, issued: Issued) -> None:
        events = [self.tokens[issued.spec.unit, consumer] for consumer in issued.instruction.signal]
        peers = cores_in(issued.instruction.fields.get("to_cores", 0))
        for event in (*events, *(self.shared.peer_tokens[self.number, consumer] for consumer in peers)):
            self._give(event, issued)

    def _give(self, event: deque[Clock], issued: Issued) -> None:
        event.append(self._with_own_work(issued.spec.unit))
        if len(event) >> self.machine.limits.event_bits:
            raise MachineFault("event_overflow", issued.pc)

    def _located(self, issued: Issued, error: RaceError) -> RaceError:
        self.shared.racing = issued
        core = f" on core {self.number}" if len(self.shared.spawned) > 1 else ""
        return RaceError(f"race in {issued.spec.name} at pc {issued.pc}{core}: {error}")


def _work(issued: Issued) -> int:
    """The most bytes that the model holds at once for an instruction."""
    sizes = [math.prod(place.shape) for place in issued.places.values()]
    if issued.spec.action in MATRIX_ACTIONS:
        f = issued.instruction.fields
        spread = f["groups"] * f["n"] if issued.spec.action in SLIDING_ACTIONS else 1
        sizes.append(max(f["a_height"], f["out_h"] * f["kh"]) * f["out_w"] * f["kw"] * f["run"] * spread)
    return max(sizes, default=0)
