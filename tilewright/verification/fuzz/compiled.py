"""What the kinds of case that go through the compiler share."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tilewright.compiler.options import Options
from tilewright.golden.machine.races import RaceError
from tilewright.isa.binary.program import Program
from tilewright.isa.binary.state import initial_block
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.runtime.backends import GoldenFirst
from tilewright.runtime.steps import Execution, execute
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.verification.compare.check import Check
from tilewright.verification.compare.references import Reference, References
from tilewright.verification.fuzz.case import calmer

if TYPE_CHECKING:
    from tilewright.verification.compare.references import Source


@dataclass(frozen=True)
class Compiled:
    """`calls` has the inputs of each call. `source` and `unfused` are as for `References`."""

    program: Program
    calls: Sequence[Sequence[Array]]
    source: "Source"
    unfused: Callable[[], Program] | None = None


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
            with ExitStack() as stack:
                return self._first_mismatch(simulation, compile_it(), stack)
        except RaceError as error:
            return Mismatch("the race checker", "compiled program", str(error))
        except InputError as error:
            return Mismatch("a valid source", "compiler", f"it is refused: {error}")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            return Mismatch("a valid source", "compiler", f"it crashes at {place} with {error!r}")

    def _first_mismatch(
        self, simulation: Simulation | None, compiled: Compiled, stack: ExitStack
    ) -> Mismatch | None:
        machine, program, state = self.machine, compiled.program, initial_block(compiled.program)
        references = References(machine, program, compiled.source, stack, compiled.unfused)
        for inputs in compiled.calls:
            reference = references.next(inputs, state)
            assert reference
            if simulation is None:
                golden = execute(machine, program, inputs, GoldenFirst(machine, trace=True), state=state)
                mismatch, state = _against(reference, golden), golden.state
            else:
                check = Check(
                    machine, program, inputs, simulation=simulation, conditions=self.conditions, state=state
                )
                mismatch, state = check.compare(reference).mismatch, check.next_state
            if mismatch:
                return mismatch
        return None

    def _plainer(self) -> Iterator[Self]:
        for name in self.disable:
            yield replace(self, disable=tuple(other for other in self.disable if other != name))
        yield from (replace(self, conditions=conditions) for conditions in calmer(self.conditions))


def random_disabled(rng: np.random.Generator) -> tuple[str, ...]:
    """Mostly none."""
    share = rng.choice([0, 0, 0.2])
    return tuple(name for name in Options.names() if rng.random() < share)


def _against(reference: Reference, golden: Execution) -> Mismatch | None:
    if golden.faulted:
        return Mismatch(reference.name, "golden model", "the compiled program ends in a fault")
    mismatch = reference.compare(golden).mismatch
    return mismatch and replace(mismatch, reference=reference.name)
