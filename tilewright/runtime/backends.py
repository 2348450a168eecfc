"""The things that can run a job, by the names that `--on` takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tilewright.golden.machine import run_golden
from tilewright.golden.races import RaceError
from tilewright.golden.timing.model import run_cycle_model
from tilewright.isa.errors import InputError
from tilewright.isa.execution import DEFAULT_CYCLE_LIMIT, Job, Outcome
from tilewright.isa.machine import Machine
from tilewright.runtime.budget import golden_with_cycle_limit

Backend = Callable[[Job], Outcome]


@dataclass(frozen=True)
class RunOptions:
    """`rtl` replaces the generated Verilog. Without a `cycle_limit`, one comes from a golden run."""

    rtl: Path | None = None
    cycle_limit: int | None = None

    def limit_for(self, machine: Machine, job: Job) -> int:
        if self.cycle_limit is not None:
            return self.cycle_limit
        try:
            return golden_with_cycle_limit(machine, job, trace=False)[1]
        except RaceError:
            return DEFAULT_CYCLE_LIMIT  # Hardware runs a program that has a race all the same.


def _model(run: Callable[[Machine, Job], Outcome], machine: Machine, options: RunOptions) -> Backend:
    if options != RunOptions():
        raise InputError("--rtl and --cycle-limit need a simulator; add --on verilator or --on icarus")
    return partial(run, machine)


def _simulator(name: str, machine: Machine, options: RunOptions) -> Backend:
    from tilewright.sim.runner import run_rtl
    from tilewright.sim.tools import find_simulator

    find_simulator(name)  # A missing one is reported before any work is done.

    def run(job: Job) -> Outcome:
        limit = options.limit_for(machine, job)
        return run_rtl(machine, job, simulator=name, rtl=options.rtl, cycle_limit=limit)

    return run


BACKENDS: Mapping[str, Callable[[Machine, RunOptions], Backend]] = {
    "golden": partial(_model, partial(run_golden, trace=False)),
    "cycle": partial(_model, run_cycle_model),
    "verilator": partial(_simulator, "verilator"),
    "icarus": partial(_simulator, "icarus"),
}
