"""Takes one wait at a time out of compiled programs, and sees whether the race checker notices."""

import os
import random
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from tilewright import api
from tilewright.fuzz.kinds import make_case
from tilewright.golden.machine import run_golden
from tilewright.golden.races import RaceError
from tilewright.golden.sequencer import Issued
from tilewright.isa import encoding
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job, Outcome
from tilewright.isa.loader import load_machine
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.isa.program import Program
from tilewright.mutation.ordering import End, Ordering
from tilewright.mutation.reports import EventMutations, RemovedWait
from tilewright.runtime.golden import run_observed
from tilewright.runtime.steps import execute
from tilewright.runtime.tensors import resolve_inputs
from tilewright.sim.progress import Progress

_RANDOM_NETWORKS = 8


def mutate_events(
    sources: "Sequence[str | os.PathLike[str] | Program]" = (),
    machine: Machine | None = None,
    *,
    count: int | None = None,
    seed: int = 0,
    networks: int | None = None,
) -> EventMutations:
    """Removes `count` waits at random, or all. Without `sources` it takes the demo model and random networks.

    A program that has a race as it stands raises `RaceError`.
    """
    machine = machine or load_machine()
    if seed < 0 or (count is not None and count < 1) or (networks or 0) < 0:
        raise InputError("--count starts at 1, and --seed and --networks at 0")
    networks = _RANDOM_NETWORKS * (not sources) if networks is None else networks
    sources = sources or [str(files("tilewright") / "demo" / "digits.tflite")]
    waits = [
        (name, job, ordering, wait, signals)
        for program_name, program in _programs(sources, machine, range(seed, seed + networks))
        for name, job, ordering in _kernels(program_name, program, machine, seed)
        for wait, signals in ordering.waits().items()
    ]
    if not waits:
        raise InputError("these programs have no wait that can be removed with its signal")
    chosen = sorted(random.Random(seed).sample(range(len(waits)), min(count or len(waits), len(waits))))
    removed: list[RemovedWait] = []
    progress = Progress("removing waits", lambda: f"{len(removed)} of {len(chosen)}")
    for name, job, ordering, wait, signals in (waits[index] for index in chosen):
        giver = f"core {wait.other}" if isinstance(wait.other, int) else wait.other
        instruction = encoding.decode(machine, job.code, wait.pc).name
        race = _race(machine, without_event(machine, job, wait, signals))
        removed.append(RemovedWait(name, wait.pc, instruction, giver, ordering.need(wait), race))
        progress.tick()
    return EventMutations(machine.arch.name, seed, len(waits), tuple(removed))


def _programs(
    sources: "Iterable[str | os.PathLike[str] | Program]", machine: Machine, seeds: range
) -> Iterator[tuple[str, Program]]:
    for source in sources:
        yield "program" if isinstance(source, Program) else Path(source).name, api.compile(source, machine)
    for seed in seeds:
        name, content = next(iter(make_case("network", machine, seed).files().items()))
        with tempfile.TemporaryDirectory(prefix="tilewright-network-") as folder:
            Path(folder, name).write_bytes(content)
            yield f"network {seed}", api.compile(Path(folder, name), machine)


def _kernels(name: str, program: Program, machine: Machine, seed: int) -> list[tuple[str, Job, Ordering]]:
    kernels: list[tuple[str, Job, Ordering]] = []

    def golden(job: Job) -> Outcome:
        issued: list[Issued] = []
        outcome = run_observed(machine, job, on_issue=issued.append)
        if outcome.fault:
            raise InputError(
                f"{name} ends in the fault {outcome.fault} at pc {outcome.fault_pc} as it stands"
            )
        kernels.append(
            (f"{name}, kernel {len(kernels)}" if kernels else name, job, Ordering(machine, issued))
        )
        return outcome

    execute(machine, program, resolve_inputs(program.inputs, None, seed), golden)
    return kernels


def without_event(machine: Machine, job: Job, wait: End, signals: Iterable[End]) -> Job:
    """The signals go too, or every later wait of that event would meet the wrong one."""
    mutant = replace(job, memory=job.memory.copy())
    for end, side, field in [(wait, "wait", "from_cores"), *((end, "signal", "to_cores") for end in signals)]:
        old = encoding.decode(machine, mutant.code, end.pc)
        if isinstance(end.other, int):
            new = replace(old, fields={**old.fields, field: old.fields[field] & ~(1 << end.other)})
        else:
            new = replace(old, **{side: getattr(old, side) - {end.other}})
        words, start = encoding.encode(machine, new), job.segments[0].base + end.pc * WORD_BYTES
        mutant.memory[start : start + len(words)] = list(words)
    return mutant


def _race(machine: Machine, job: Job) -> str | None:
    try:
        run_golden(machine, job, trace=False)
    except RaceError as error:
        return str(error)
    return None
