"""The things that can run a job, by the names that `--on` takes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from tilewright.golden.machine.races import RaceError
from tilewright.golden.timing.model import run_cycle_model
from tilewright.isa.errors import InputError
from tilewright.isa.execution import DEFAULT_CYCLE_LIMIT, Job, Outcome
from tilewright.isa.machine import Machine
from tilewright.runtime.budget import Rehearsal, golden_with_cycle_limit
from tilewright.runtime.golden import Observer, run_observed

Backend = Callable[[Job], Outcome]


@dataclass(frozen=True)
class RunOptions:
    """`rtl` replaces the generated Verilog. Without a `cycle_limit`, one comes from a golden run."""

    rtl: Path | None = None
    cycle_limit: int | None = None
    #: If there is one, a simulator stays open between jobs, until this closes.
    stack: ExitStack | None = field(default=None, compare=False)

    def limit_for(self, machine: Machine, job: Job) -> int:
        if self.cycle_limit is not None:
            return self.cycle_limit
        try:
            return golden_with_cycle_limit(machine, job, trace=False).cycle_limit
        except RaceError:
            return DEFAULT_CYCLE_LIMIT  # Hardware runs a program that has a race all the same.


@dataclass(frozen=True)
class GoldenFirst:
    """A back end that starts with a golden run, which an observer can watch at little cost.

    `then` makes the outcome, if that is not the golden model's. `racy` runs a job that has a race.
    """

    machine: Machine
    trace: bool = False
    then: Callable[[Job, Rehearsal], Outcome] | None = None
    racy: Backend | None = None

    def __call__(self, job: Job, observer: Observer | None = None) -> Outcome:
        if self.then is None:
            return run_observed(self.machine, job, observer, trace=self.trace)
        try:
            rehearsal = golden_with_cycle_limit(self.machine, job, observer, trace=self.trace)
        except RaceError:
            if self.racy is None:
                raise
            return self.racy(job)
        return self.then(job, rehearsal)


def _model(make: Callable[[Machine], Backend], machine: Machine, options: RunOptions) -> Backend:
    if options != RunOptions():
        raise InputError("--rtl and --cycle-limit need a simulator; add --on verilator or --on icarus")
    return make(machine)


def _simulator(name: str, machine: Machine, options: RunOptions) -> Backend:
    from tilewright.sim.plan import Conditions
    from tilewright.sim.session import Simulation
    from tilewright.sim.tools import find_simulator

    find_simulator(name)  # A missing one is reported before any work is done.
    start = partial(Simulation, machine, simulator=name, rtl=options.rtl, writes=False)

    @cache
    def kept(stack: ExitStack) -> Simulation:
        return stack.enter_context(start())

    def run(job: Job, cycle_limit: int = DEFAULT_CYCLE_LIMIT, instructions: int | None = None) -> Outcome:
        with nullcontext(kept(options.stack)) if options.stack else start() as simulation:
            return simulation.run(job, Conditions(cycle_limit), instructions=instructions)

    if options.cycle_limit is not None:
        return partial(run, cycle_limit=options.cycle_limit)
    return GoldenFirst(
        machine,
        then=lambda job, golden: run(job, cycle_limit=golden.cycle_limit, instructions=golden.instructions),
        racy=run,
    )


BACKENDS: Mapping[str, Callable[[Machine, RunOptions], Backend]] = {
    "golden": partial(_model, GoldenFirst),
    "cycle": partial(_model, lambda machine: partial(run_cycle_model, machine)),
    "verilator": partial(_simulator, "verilator"),
    "icarus": partial(_simulator, "icarus"),
}
#: Those that count cycles.
TIMED = "cycle", "verilator", "icarus"
