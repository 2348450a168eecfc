"""Measures what share of random faults in the RTL the project's own checks find."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from tilewright.fpga.errors import FlowError
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine
from tilewright.sim.progress import Progress
from tilewright.verification.mutation.cases import all_cases
from tilewright.verification.mutation.design import accelerator_rtlil, build_mutants
from tilewright.verification.mutation.equivalence import is_no_change
from tilewright.verification.mutation.killers import Killers
from tilewright.verification.mutation.mutants import Mutant, draw, find_places
from tilewright.verification.mutation.report import MutantResult, RtlMutations

log = logging.getLogger(__name__)


def mutate_rtl(
    machine: Machine | None = None, *, count: int = 100, seed: int = 0, cases: int = 150
) -> RtlMutations:
    """Draws `count` mutants by `seed`, and runs each until it fails a check. `cases` counts the fuzzer's.

    Raises `SimulationError` if the RTL fails one with no mutant on.
    """
    if count < 1 or cases < 1 or seed < 0:
        raise InputError("--count and --cases start at 1, and --seed at 0")
    machine = machine or load_machine()
    design = accelerator_rtlil(machine)
    mutants = draw(design, count, seed)
    killers = Killers(machine, build_mutants(machine, design, mutants), all_cases(machine, cases))
    results = _try_each(design, mutants, killers)
    return RtlMutations(
        machine.arch.name, seed, len(find_places(design)), killers.cases, killers.cycles, results
    )


def _try_each(design: str, mutants: Sequence[Mutant], killers: Killers) -> tuple[MutantResult, ...]:
    results: list[MutantResult] = []
    progress = Progress(
        "mutants", lambda: f"{len(results)} of {len(mutants)}, {sum(not r.killed_by for r in results)} alive"
    )
    for mutant in mutants:
        kind, description, _ = mutant.change
        result = MutantResult(
            mutant.number, mutant.module.name, mutant.signal, mutant.source, kind, description
        )
        if kill := killers.first_kill(mutant.number):
            results.append(replace(result, killed_by=kill.check, case=kill.case, problem=kill.problem))
        else:
            results.append(replace(result, proved_no_change=_proved(design, mutant)))
        progress.tick()
    return tuple(results)


def _proved(design: str, mutant: Mutant) -> bool:
    try:
        return is_no_change(design, mutant)
    except (InputError, FlowError) as error:
        log.warning("Mutant %d counts as a change, as nothing can prove otherwise: %s", mutant.number, error)
        return False
