"""A random PTO program: the interpreter, the golden model and the RTL must agree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.runtime.tensors import labels, npz_bytes
from tilewright.sim.session import Simulation
from tilewright.verification.fuzz.case import INPUTS_FILE, random_conditions
from tilewright.verification.fuzz.compiled import Compiled, CompiledCase, random_disabled
from tilewright.verification.fuzz.kernels.addressing import addressing_source
from tilewright.verification.fuzz.kernels.pipelines import pipelined_source
from tilewright.verification.fuzz.kernels.shrinking import smaller_sources
from tilewright.verification.fuzz.kernels.source import FILE_NAME, Source
from tilewright.verification.fuzz.kernels.statements import random_source


@dataclass(frozen=True)
class KernelCase(CompiledCase):
    source: Source

    def check(self, simulation: Simulation | None) -> Mismatch | None:
        """Without a `simulation`, only the golden model is checked."""
        return self._check(simulation, self._compiled)

    def smaller(self) -> Iterator["KernelCase"]:
        yield from (replace(self, source=source) for source in smaller_sources(self.source))
        yield from self._plainer()

    def files(self) -> dict[str, bytes]:
        inputs = dict(zip(labels(self.source.variant.inputs), self.source.inputs, strict=True))
        return {FILE_NAME: self.source.text.encode(), INPUTS_FILE: npz_bytes(inputs)}

    def _compiled(self) -> Compiled:
        variant, inputs = self.source.variant, self.source.inputs
        program = variant.compilation(self.machine, disable=self.disable).program
        return Compiled(program, [inputs], variant)


def make_case(machine: Machine, seed: int, size: int | None = None) -> KernelCase:
    """`size` counts statements, without those that only fetch an operand."""
    rng = np.random.default_rng(seed)
    conditions, disable = random_conditions(rng), random_disabled(rng)
    family = rng.random() if size is None else 1
    if family > 0.8 and size is None:
        return KernelCase(machine, conditions, disable, pipelined_source(machine, seed))
    if family < 0.1:
        return KernelCase(machine, conditions, disable, addressing_source(machine, seed, depth=2))
    return KernelCase(
        machine, conditions, disable, random_source(machine, seed, size or int(rng.integers(4, 11)))
    )
