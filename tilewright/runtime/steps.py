"""Runs a program's steps in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tilewright.isa.binary.program import HostStep, Kernel, Program
from tilewright.isa.binary.state import BLOCK, initial_block, read_state, with_entries
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job, Outcome
from tilewright.isa.machine import Machine
from tilewright.runtime.backends import Backend, GoldenFirst
from tilewright.runtime.golden import Observer, run_observed
from tilewright.runtime.layout import lay_out, look_up, read_outputs
from tilewright.runtime.overflow import OverflowWatch
from tilewright.runtime.tensors import labels


@dataclass(frozen=True)
class KernelRun:
    kernel: Kernel
    job: Job
    outcome: Outcome

    def layer_at(self, pc: int) -> int | None:
        origin = self.kernel.origins.get(pc)
        return origin.layer if origin else None


@dataclass(frozen=True)
class Execution:
    """`tensors` holds the inputs and every step's results by name. A fault ends it, without `outputs`.

    `state` is the block of state afterwards. `tensors` has each state before the call, and after it.
    """

    runs: tuple[KernelRun, ...]
    tensors: Mapping[str, Array]
    outputs: Mapping[str, Array]
    state: Array = field(default_factory=lambda: np.zeros(0, np.uint8))

    def source_outputs(self, program: Program) -> list[Array]:
        """With the state among them."""
        state = {each.output: read_state(each, self.state) for each in program.state}
        return with_entries(list(self.outputs.values()), state)

    @property
    def faulted(self) -> bool:
        return any(run.outcome.fault for run in self.runs)


def execute(
    machine: Machine,
    program: Program,
    inputs: Sequence[Array],
    backend: Backend,
    *,
    values: bool = True,
    state: Array | None = None,
) -> Execution:
    """If the back end computes no `values`, the host computes none either, and there are no outputs."""
    check_machine(machine, program)
    runs, watch = [], OverflowWatch(program.layers)
    state = initial_block(program) if state is None else state
    tensors = first_tensors(program, inputs, state)
    for step in program.steps:
        if isinstance(step, HostStep):
            tensors |= run_on_host(step, tensors) if values else _blank_results(step)
            continue
        job = lay_out(machine, step, tensors)
        watched = values and watch.wanted
        outcome = _observed(machine, backend, job, watch.observer(machine, step)) if watched else backend(job)
        runs.append(KernelRun(step, job, outcome))
        if outcome.fault:
            return Execution(tuple(runs), tensors, {}, state)
        tensors |= read_outputs(step, job, outcome.memory)
    if not values:
        return Execution(tuple(runs), tensors, {}, state)
    if program.state:
        state = tensors[BLOCK]
        tensors |= {each.after.name: read_state(each, state) for each in program.state}
    outputs = [look_up(tensors, tensor) for tensor in program.outputs]
    watch.see_outputs(outputs)
    return Execution(tuple(runs), tensors, dict(zip(labels(program.outputs), outputs, strict=True)), state)


def first_tensors(program: Program, inputs: Sequence[Array], state: Array) -> dict[str, Array]:
    """What a call starts with, by name."""
    tensors = {tensor.name: array for tensor, array in zip(program.inputs, inputs, strict=True)}
    if program.state:
        tensors |= {BLOCK: state} | {each.before.name: read_state(each, state) for each in program.state}
    return tensors


def _observed(machine: Machine, backend: Backend, job: Job, observer: Observer) -> Outcome:
    """Hardware shows no value on the way, but the golden model has the same bits."""
    if isinstance(backend, GoldenFirst):
        return backend(job, observer)
    run_observed(machine, job, observer)
    return backend(job)


def check_machine(machine: Machine, program: Program) -> None:
    if program.identity != machine.identity:
        raise InputError(
            f"the program was built for another machine ({program.arch}, identity {program.identity:#010x}) "
            f"than {machine.arch.name} ({machine.identity:#010x}); compile it again"
        )


def _blank_results(step: HostStep) -> dict[str, Array]:
    return {tensor.name: np.zeros(tensor.shape, DTYPES[tensor.dtype]) for tensor in step.outputs}


def run_on_host(step: HostStep, tensors: Mapping[str, Array]) -> dict[str, Array]:
    from tilewright.runtime.host import run_host

    results = run_host(step, [look_up(tensors, tensor) for tensor in step.inputs])
    return {tensor.name: array for tensor, array in zip(step.outputs, results, strict=True)}
