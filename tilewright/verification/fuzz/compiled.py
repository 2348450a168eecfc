"""What the kinds of case that go through the compiler share."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tilewright.compiler.options import Options
from tilewright.golden.machine.races import RaceError
from tilewright.isa.binary.program import Program
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.runtime.backends import GoldenFirst
from tilewright.runtime.steps import execute
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.verification.compare.check import Check
from tilewright.verification.compare.references import Reference
from tilewright.verification.fuzz.case import calmer

#: The program, its inputs, and what its layers are held against.
Compiled = tuple[Program, Sequence[Array], Reference | None]


@dataclass(frozen=True)
class CompiledCase:
    """A case that is compiled for `machine`, with the optimisations in `disable` switched off."""

    machine: Machine
    conditions: Conditions
    disable: tuple[str, ...]

    @property
    def flags(self) -> tuple[str, ...]:
        """What `verify` needs to compile it alike."""
        return tuple(f"--disable={name}" for name in self.disable)

    def _check(self, simulation: Simulation | None, compile_it: Callable[[], Compiled]) -> Mismatch | None:
        """Every case is valid, so a refusal, a crash and a race are all failures."""
        try:
            program, inputs, reference = compile_it()
            if simulation is None:
                return _on_golden_model(self.machine, program, inputs, reference)
            check = Check(self.machine, program, inputs, simulation=simulation, conditions=self.conditions)
        except RaceError as error:
            return Mismatch("the race checker", "compiled program", str(error))
        except InputError as error:
            return Mismatch("a valid source", "compiler", f"it is refused: {error}")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            return Mismatch("a valid source", "compiler", f"it crashes at {place} with {error!r}")
        return check.compare(reference).mismatch

    def _plainer(self) -> Iterator[Self]:
        for name in self.disable:
            yield replace(self, disable=tuple(other for other in self.disable if other != name))
        yield from (replace(self, conditions=conditions) for conditions in calmer(self.conditions))


def random_disabled(rng: np.random.Generator) -> tuple[str, ...]:
    """Mostly none."""
    share = rng.choice([0, 0, 0.2])
    return tuple(name for name in Options.names() if rng.random() < share)


def _on_golden_model(
    machine: Machine, program: Program, inputs: Sequence[Array], reference: Reference | None
) -> Mismatch | None:
    assert reference
    golden = execute(machine, program, inputs, GoldenFirst(machine, trace=True))
    if golden.faulted:
        return Mismatch(reference.name, "golden model", "the compiled program ends in a fault")
    mismatch = reference.compare(golden).mismatch
    return mismatch and replace(mismatch, reference=reference.name)
