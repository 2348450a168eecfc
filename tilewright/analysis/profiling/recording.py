"""Runs a program, and puts its kernels' instructions and layers on one axis of time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from tilewright.analysis.profiling.critical_path import Stretch, critical_path
from tilewright.golden.machine.run import run_golden
from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.history import History, record_history
from tilewright.golden.timing.model import run_cycle_model
from tilewright.isa.binary.encoding import EncodingError, decode
from tilewright.isa.binary.program import HostStep, Kernel, Program
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job, Outcome, queue_name
from tilewright.isa.machine import Machine
from tilewright.report import Report
from tilewright.runtime.accounting import account, layer_turns
from tilewright.runtime.backends import Backend
from tilewright.runtime.steps import KernelRun, execute


class Activity(NamedTuple):
    """An instruction on its unit. Those of one unit never overlap."""

    first: int
    end: int
    layer: int
    kernel: int
    issued: Issued


class Window(NamedTuple):
    """The cycles that count for a layer in one of its turns."""

    first: int
    end: int
    layer: int


@dataclass(frozen=True)
class Recording:
    """`modelled`, `path` and `modelled_windows` are the cycle model's, whatever ran the rest."""

    report: Report
    activities: Sequence[Activity]
    windows: Sequence[Window]
    host_steps: Sequence[tuple[int, HostStep]]
    modelled: Report
    path: Sequence[Stretch]
    modelled_windows: Sequence[Window]

    @property
    def cycles(self) -> int:
        return self.report.cycles or 0


def record(
    machine: Machine, program: Program, inputs: Sequence[Array], on: str, backend: Backend
) -> Recording:
    """`backend` is the simulator's, unless `on` is the cycle model."""
    histories: list[History] = []

    def keep_history(job: Job) -> Outcome:
        histories.append(record_history(machine, job))
        return histories[-1].outcome

    if on == "cycle":
        runs = modelled = _modelled_runs(machine, program, inputs, keep_history)
    else:
        runs = execute(machine, program, inputs, backend).runs
        modelled = tuple(replace(run, outcome=keep_history(run.job)) for run in runs)
    starts, modelled_starts = _starts(runs), _starts(modelled)
    return Recording(
        report=account(machine, program, runs, {}, on),
        activities=[a for n, run in enumerate(runs) for a in _activities(run, histories[n], n, starts[n])],
        windows=list(_windows(runs)),
        host_steps=list(_host_steps(program, starts, faulted=any(run.outcome.fault for run in runs))),
        modelled=account(machine, program, modelled, {}, "cycle"),
        path=[
            stretch._replace(first=start + stretch.first, end=start + stretch.end, kernel=kernel)
            for kernel, (history, start) in enumerate(zip(histories, modelled_starts, strict=False))
            for stretch in critical_path(machine.arch, history)
        ],
        modelled_windows=list(_windows(modelled)),
    )


def predict(machine: Machine, program: Program, inputs: Sequence[Array]) -> Report:
    """The cycle model's report alone."""
    runs = _modelled_runs(machine, program, inputs, lambda job: run_cycle_model(machine, job))
    return account(machine, program, runs, {}, "cycle")


def _modelled_runs(
    machine: Machine, program: Program, inputs: Sequence[Array], model: Callable[[Job], Outcome]
) -> tuple[KernelRun, ...]:
    """Values are computed only if a kernel may steer by what an earlier step gave it."""
    if not any(_fetches(machine, step) for step in program.steps[1:]):
        return execute(machine, program, inputs, model, values=False).runs

    def with_values(job: Job) -> Outcome:
        return replace(model(job), memory=run_golden(machine, job, trace=False).memory)

    return execute(machine, program, inputs, with_values).runs


def _fetches(machine: Machine, step: Kernel | HostStep) -> bool:
    if isinstance(step, HostStep):
        return False
    for pc in step.origins:
        with suppress(EncodingError):  # A failed check jumps to an illegal word.
            if machine.instructions[decode(machine, step.code, pc).name].action == "fetch":
                return True
    return False


def _starts(runs: Sequence[KernelRun]) -> list[int]:
    """Each kernel's first cycle, and then the end."""
    return list(accumulate((run.outcome.counters["cycles"] for run in runs), initial=0))


def _activities(run: KernelRun, history: History, kernel: int, start: int) -> Iterator[Activity]:
    """Each ends when the run says that it retired, and takes as long as in the model, if it has the room."""
    for (core, unit), spans in history.spans.items():
        before = 0
        for span, retired in zip(spans, run.outcome.trace[queue_name(core, unit)], strict=False):
            if retired.pc != span.issued.pc:
                break
            end = retired.cycle or 0
            if span.issued.spec.action != "sync":
                first = max(end - (span.end - span.first), before)
                yield Activity(start + first, start + end, run.layer_at(retired.pc) or 0, kernel, span.issued)
            before = end


def _windows(runs: Sequence[KernelRun]) -> Iterator[Window]:
    now = 0
    for run in runs:
        for layer, cycles in layer_turns(run):
            if cycles:
                yield Window(now, now + cycles, layer)
                now += cycles


def _host_steps(program: Program, starts: Sequence[int], *, faulted: bool) -> Iterator[tuple[int, HostStep]]:
    """Those that were reached, each with the cycle at which it comes."""
    kernels = 0
    for step in program.steps:
        if isinstance(step, HostStep):
            yield starts[kernels], step
        elif (kernels := kernels + 1) == len(starts) - 1 and faulted:
            return
