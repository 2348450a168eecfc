"""Every way in which a run may end, where timing decides between faults.

All cores go on as far as they could under any timing: a fault stops only the sequencer or the unit that meets
it, and a race stops nothing. Tokens are taken in order, so each queue of a real run retires a prefix of this.
"""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilewright.golden.machine.core import Core
from tilewright.golden.machine.core_run import SEQUENCER, TURN_INSTRUCTIONS, CoreRun, Shared
from tilewright.golden.machine.memory import window
from tilewright.golden.machine.races import Clock, RaceChecker, RaceError, actor
from tilewright.golden.machine.sequencer import Issued, MachineFault
from tilewright.golden.machine.unpack import BadStream
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job, queue_name
from tilewright.isa.footprint import Footprint
from tilewright.isa.machine import Machine
from tilewright.isa.spec.hardware_contract import UNPACK_FAULT


class Ending(NamedTuple):
    fault: str | None = None
    core: int = 0
    pc: int = 0


#: Their core and pc are wherever the machine happened to be.
TIMEOUT, OVERFLOW = Ending("timeout"), Ending("event_overflow")


@dataclass
class Step:
    """An instruction that started as number `index` of its unit, and wrote `data`.

    It is ordered `after` so many of each queue, and `alone` if it waited for no other core.
    One that `fails`, in that fault, never retires.
    """

    issued: Issued
    after: Mapping[str, int]
    index: int
    alone: bool
    races: bool = False
    fails: str = ""
    lacks_sums: bool = False
    data: Array = field(default_factory=lambda: np.zeros(0, np.uint8))

    @property
    def queue(self) -> str:
        return queue_name(self.issued.core, self.issued.spec.unit)


@dataclass(frozen=True)
class Possibilities:
    """`endings` has, for each, how many instructions each queue must have retired by then.

    Unless `whole`, the budget ran out, and `steps` are only the first.
    """

    steps: list[Step]
    endings: dict[Ending, Mapping[str, int]]
    whole: bool


def explore(
    machine: Machine, job: Job, failing: range, cost: Callable[[Issued], int], budget: int
) -> Possibilities:
    """Memory fails at the addresses `failing`. Instructions may `cost` up to `budget` in all."""
    run, cores, before = _Run(machine, job, failing), dict[int, _CoreRun](), None
    while (
        progress := [(core.started.copy(), core.queued, core.halted) for core in cores.values()]
    ) != before:
        before = progress
        for number in sorted(run.spawned):
            core = cores[number] = cores.get(number) or _CoreRun(run, number)
            try:
                for issued in core.turn(TURN_INSTRUCTIONS):
                    if (budget := budget - cost(issued)) < 0:
                        return Possibilities(run.steps, {}, whole=False)
            except MachineFault as fault:
                core.halted, core.fault = True, Ending(fault.name, number, fault.pc)
    return Possibilities(run.steps, _endings(run, [cores[number] for number in sorted(cores)]), whole=True)


def _endings(run: "_Run", cores: list["_CoreRun"]) -> dict[Ending, Mapping[str, int]]:
    most = 1 << run.machine.limits.event_bits
    queued = [step for step in run.steps if step.issued.spec.unit != SEQUENCER]
    endings: dict[Ending, Mapping[str, int]] = {}
    for core in cores:
        own = [step for step in queued if step.issued.core == core.number]
        for step in (step for step in own if step.fails):
            endings[Ending(step.fails, core.number, step.issued.pc)] = {step.queue: step.index}
        if core.fault and core.fault.fault == "bus_error":
            endings[core.fault] = {}
        elif core.fault and not any(step.fails and step.alone for step in own):
            # The core settles first, but does not wait for tokens that other cores have yet to give.
            endings[core.fault] = Counter(step.queue for step in own if step.alone)
    if any(
        len(event) >= most for core in cores for event in (*core.tokens.values(), *run.peer_tokens.values())
    ):
        endings[OVERFLOW] = {}
    if not endings and any(core.spins for core in cores):
        endings[TIMEOUT] = {}
    if not endings:
        waiting = (Ending("deadlock", c.number, pc) for c in cores if (pc := c.stuck_pc) is not None)
        endings[next(waiting, Ending())] = Counter(step.queue for step in queued)
    if max(run.given.values(), default=0) >= most:
        endings[OVERFLOW] = {}  # If the consumer is slow.
    return endings


class _Run(Shared):
    def __init__(self, machine: Machine, job: Job, failing: range) -> None:
        super().__init__(machine, job, False, failing)
        self.steps: list[Step] = []
        self.given = Counter[int]()
        self.races = _NotedRaces(self)


class _NotedRaces(RaceChecker):
    def __init__(self, run: _Run) -> None:
        super().__init__(run.machine, run.job)
        self._steps, self._spawned, self._started = run.steps, run.spawned, Counter[int]()
        self._names = [
            queue_name(c, unit) for c in range(run.machine.arch.cores) for unit in run.machine.units
        ]

    def check(self, issued: Issued, known: Clock) -> None:
        unit, units = actor(self._machine, issued.core, issued.spec.unit), len(self._machine.units)
        at_spawn = self._spawned[issued.core][1]
        alone = all(known[i] == at_spawn[i] for i in range(len(known)) if i // units != issued.core)
        after = {name: count for name, count in zip(self._names, known, strict=True) if count}
        self._steps.append(Step(issued, after, self._started[unit], alone))
        self._started[unit] += 1
        super().check(issued, known)

    def found(self, race: str) -> None:
        self._steps[-1].races = True


class _Core(Core):
    def __init__(self, run: _Run) -> None:
        super().__init__(run.machine, run.external)
        self._steps = run.steps

    def execute(self, instruction: Instruction, places: Mapping[str, Footprint] | None = None) -> Array:
        step, f = self._steps[-1], instruction.fields
        try:
            step.data = super().execute(instruction, places)
        except RaceError:
            step.lacks_sums, self._sums = True, np.zeros((1, f["out_h"] * f["out_w"], f["n"]), np.int64)
            step.data = super().execute(instruction, places)
        except BadStream as bad:
            step.data = bad.data
            raise
        return step.data


class _CoreRun(CoreRun):
    def __init__(self, run: _Run, number: int) -> None:
        super().__init__(run, number)
        self._run, self.core = run, _Core(run)
        self.fault: Ending | None = None

    def _run_in_unit(self, issued: Issued, dispatched_after: Clock) -> None:
        if any(map(self._run.errors.hit, issued.places.values())):
            self._start(issued, dispatched_after)
            fails = "bus_error"
        else:
            try:
                return super()._run_in_unit(issued, dispatched_after)
            except MachineFault as fault:
                if (fails := fault.name) != UNPACK_FAULT:
                    raise
        step = self._run.steps[-1]
        step.fails = fails
        if issued.spec.action == "store":
            step.data = window(self.core.sram, issued.places["source"]).flatten()
        # The unit may still take instructions from its queue, but retires no more.
        self.queues[issued.spec.unit].clear()
        self.queues[issued.spec.unit] = deque(maxlen=0)

    def _give(self, event: deque[Clock], issued: Issued) -> None:
        event.append(self._with_own_work(issued.spec.unit))
        self._run.given[id(event)] += 1
