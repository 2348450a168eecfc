"""Runs a program: the sequencer feeds the queues, and events decide what may go next."""

import math
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from tilewright.golden.core import Core
from tilewright.golden.memory import read, window
from tilewright.golden.races import Clock, RaceChecker, RaceError, merge
from tilewright.golden.sequencer import Issued, MachineFault, Sequencer
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job, Outcome, Retired
from tilewright.isa.machine import Machine

SEQUENCER = "sequencer"
#: A run that passes one of these ends in the fault `timeout`, as the RTL's does at its cycle limit.
INSTRUCTION_LIMIT = 2_000_000
INSTRUCTION_BYTES_LIMIT = 1 << 28
_NO_BYTES = np.zeros(0, np.uint8)


def run_golden(
    machine: Machine,
    job: Job,
    *,
    trace: bool = True,
    instruction_limit: int = INSTRUCTION_LIMIT,
    on_issue: Callable[[Issued], None] | None = None,
) -> Outcome:
    """Raises `RaceError` if the result would depend on timing. `on_issue` sees program order."""
    run = GoldenRun(machine, job, trace)
    try:
        for issued in run.steps(instruction_limit):
            if on_issue:
                on_issue(issued)
    except MachineFault as fault:
        return Outcome(run.core.external, run.trace, fault.name, fault.pc)
    return Outcome(run.core.external, run.trace)


class GoldenRun:
    """Every instruction runs as soon as it has its tokens, so at each dispatch nothing else can move."""

    def __init__(self, machine: Machine, job: Job, keep_trace: bool) -> None:
        self.machine, self.keep_trace = machine, keep_trace
        self.core = Core(machine, job.memory.copy())
        self.sequencer = Sequencer(machine, job.code, job.segments)
        self.races = RaceChecker(machine, len(job.memory))
        self.queues: dict[str, deque[tuple[Issued, Clock]]] = {
            unit: deque() for unit in machine.units if unit != SEQUENCER
        }
        self.trace: dict[str, list[Retired]] = {unit: [] for unit in self.queues}
        self.tokens: dict[tuple[str, str], deque[Clock]] = {
            (giver, taker): deque() for giver in machine.units for taker in machine.units
        }
        self.known: dict[str, Clock] = dict.fromkeys(machine.units, (0,) * len(machine.units))
        self.started = dict.fromkeys(machine.units, 0)
        #: Sees each instruction once it has run, with the bytes that it replaced and those that it wrote.
        self.on_retire: Callable[[Issued, Array, Array], None] | None = None
        #: The instruction at which a `RaceError` was raised.
        self.racing: Issued | None = None

    def steps(self, instruction_limit: int = INSTRUCTION_LIMIT) -> Iterator[Issued]:
        """Yields each instruction before it is dispatched. Raises `MachineFault` or `RaceError`."""
        seen_states: set[tuple[int, ...]] = set()
        for _ in range(instruction_limit):
            issued = self.sequencer.next()
            yield issued
            if issued.spec.unit == SEQUENCER:
                self._run_in_sequencer(issued)
            else:
                self._dispatch(issued)
            self._run_queues()
            if issued.spec.action == "halt":
                if any(self.queues.values()):
                    raise self._deadlock(issued)
                return
            # A branch back to a state seen before, with nothing done between, is an endless loop.
            if issued.spec.action not in ("branch", "scalar", "loop") or issued.instruction.signal:
                seen_states.clear()
            elif issued.spec.action == "branch" and not issued.instruction.wait:
                if self.sequencer.state in seen_states:
                    break
                seen_states.add(self.sequencer.state)
        raise MachineFault("timeout", issued.pc)

    def _dispatch(self, issued: Issued) -> None:
        queue = self.queues[issued.spec.unit]
        if len(queue) == self.machine.limits.queue_depth:
            raise self._deadlock(issued)
        queue.append((issued, self.known[SEQUENCER]))

    def _run_in_sequencer(self, issued: Issued) -> None:
        if not self._has_tokens(issued):
            raise self._deadlock(issued)
        self._start(issued, self.known[SEQUENCER])
        fetches = issued.spec.action == "fetch"
        self.sequencer.act(
            issued, int(read(self.core.sram, issued.places["value"], "i32")[0]) if fetches else 0
        )
        if self.on_retire:
            self.on_retire(issued, _NO_BYTES, _NO_BYTES)
        self._signal(issued)

    def _run_queues(self) -> None:
        moved = True
        while moved:
            moved = False
            for queue in self.queues.values():
                while queue and self._has_tokens(queue[0][0]):
                    self._run_in_unit(*queue.popleft())
                    moved = True

    def _run_in_unit(self, issued: Issued, dispatched_after: Clock) -> None:
        if _work(issued) > INSTRUCTION_BYTES_LIMIT:
            raise MachineFault("timeout", issued.pc)
        if any(p.space == "external" and p.end > len(self.core.external) for p in issued.places.values()):
            raise MachineFault("bus_error", issued.pc)
        self._start(issued, dispatched_after)
        replaced = self._at_result(issued) if self.on_retire else _NO_BYTES
        try:
            data = self.core.execute(issued.instruction, issued.places)
        except RaceError as error:
            raise self._located(issued, error) from None
        if self.keep_trace:
            addresses = issued.places["d"].addresses() if data.size else np.zeros(0, np.int64)
            self.trace[issued.spec.unit].append(Retired(issued.pc, addresses, data))
        if self.on_retire:
            self.on_retire(issued, replaced, data)
        self._signal(issued)

    def _at_result(self, issued: Issued) -> Array:
        if (place := issued.places.get("d")) is None:
            return _NO_BYTES
        return window(self.core.external if place.space == "external" else self.core.sram, place).flatten()

    def _has_tokens(self, issued: Issued) -> bool:
        return all(self.tokens[giver, issued.spec.unit] for giver in issued.instruction.wait)

    def _start(self, issued: Issued, dispatched_after: Clock) -> None:
        unit = self.machine.units[issued.spec.unit]
        known = merge(self.known[unit.name], dispatched_after)
        for giver in issued.instruction.wait:
            known = merge(known, self.tokens[giver, unit.name].popleft())
        self.known[unit.name] = known
        if not unit.overlaps or issued.spec.action == "sync":
            self.known[unit.name] = self._with_own_work(unit.name)
        try:
            self.races.check(issued.spec, issued.pc, issued.places, self.known[unit.name])
        except RaceError as error:
            raise self._located(issued, error) from None
        self.started[unit.name] += 1
        if unit.name == SEQUENCER:
            self.known[SEQUENCER] = self._with_own_work(SEQUENCER)

    def _with_own_work(self, unit: str) -> Clock:
        clock, index = self.known[unit], self.machine.units[unit].index
        return (*clock[:index], self.started[unit], *clock[index + 1 :])

    def _signal(self, issued: Issued) -> None:
        for taker in issued.instruction.signal:
            event = self.tokens[issued.spec.unit, taker]
            event.append(self._with_own_work(issued.spec.unit))
            if len(event) >> self.machine.limits.event_bits:
                raise MachineFault("event_overflow", issued.pc)

    def _located(self, issued: Issued, error: RaceError) -> RaceError:
        self.racing = issued
        return RaceError(f"race in {issued.spec.name} at pc {issued.pc}: {error}")

    def _deadlock(self, at_sequencer: Issued) -> MachineFault:
        waiting = [queue[0][0] for queue in self.queues.values() if queue]
        return MachineFault("deadlock", [*waiting, at_sequencer][0].pc)


def _work(issued: Issued) -> int:
    """The most bytes that the model holds at once for an instruction."""
    sizes = [math.prod(place.shape) for place in issued.places.values()]
    if "sums" in issued.places:
        f = issued.instruction.fields
        spread = f["groups"] * f["n"] if issued.spec.action == "depthwise" else 1
        sizes.append(max(f["a_height"], f["out_h"] * f["kh"]) * f["out_w"] * f["kw"] * f["run"] * spread)
    return max(sizes, default=0)
