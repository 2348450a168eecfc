"""Random tests of single instructions, on the RTL against the golden model.

python -m tilewright.random_tests --spec OVERLAY.yaml [INSTRUCTION...]
"""

import argparse
import sys
from collections.abc import Sequence

import numpy as np

from tilewright.golden.machine import run_golden
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Outcome
from tilewright.isa.loader import load_machine
from tilewright.isa.machine import Machine
from tilewright.isa.user_instructions import user_instructions
from tilewright.random_programs import random_job
from tilewright.sim.errors import SimulationError
from tilewright.sim.runner import run_rtl


def first_difference(
    machine: Machine, name: str, *, count: int = 100, seed: int = 0, simulator: str = "verilator"
) -> str | None:
    """Runs `count` of the instruction, with random fields and data, and compares every write."""
    known = [spec.name for spec in machine.instructions.values() if spec.unit != "sequencer"]
    if name not in known:
        raise InputError(
            f"{machine.arch.name} has no such instruction as {quote(name)}; {suggest(name, known)}"
        )
    if count < 1 or seed < 0:
        raise InputError("--count starts at 1, and --seed at 0")
    job = random_job(machine, seed, count, only=name)
    return _compare(run_golden(machine, job), run_rtl(machine, job, simulator=simulator))


def _compare(golden: Outcome, rtl: Outcome) -> str | None:
    for unit, queue in golden.trace.items():
        for expected, actual in zip(queue, rtl.trace[unit], strict=False):
            if not (
                np.array_equal(expected.addresses, actual.addresses)
                and np.array_equal(expected.data, actual.data)
            ):
                return f"the {unit} unit's writes differ at pc {expected.pc}"
    if fault := golden.fault or rtl.fault:
        return f"the run ended in {fault}"
    return None if np.array_equal(golden.memory, rtl.memory) else "the memories differ at the end"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m tilewright.random_tests", description=first_difference.__doc__
    )
    parser.add_argument("names", nargs="*", metavar="INSTRUCTION", help="by default, all of the overlay's")
    parser.add_argument("--spec", metavar="FILE.yaml")
    parser.add_argument("--arch")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--sim", choices=("verilator", "icarus"), default="verilator")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given, status = parser.parse_args(arguments), 0
    try:
        machine = load_machine(given.arch, settings=given.set, spec=given.spec)
        if not (names := given.names or list(user_instructions(machine))):
            raise InputError(
                f"no overlay adds an instruction to {machine.arch.name}; name one, or give --spec"
            )
        for name in names:
            problem = first_difference(machine, name, count=given.count, seed=given.seed, simulator=given.sim)
            print(f"{name}: {problem or f'{given.count} random instructions match'}")
            status |= problem is not None
    except (InputError, SimulationError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return status


if __name__ == "__main__":
    sys.exit(main())
