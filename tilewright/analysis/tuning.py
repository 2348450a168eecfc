"""`tune`: times a kernel for several values of its dimensions, and names the best."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tilewright import api
from tilewright.isa.diagnostics import quote
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.dimensions import check_names
from tilewright.isa.spec.loader import load_machine
from tilewright.runtime.backends import TIMED
from tilewright.runtime.tensors import Inputs
from tilewright.sources import loading
from tilewright.sources.pto_program import PtoProgram

MOST_TRIALS = 1000


@dataclass(frozen=True)
class Trial:
    """One with a `failure` was refused or ended in a fault, and has no cycles."""

    dims: Mapping[str, int]
    cycles: int | None = None
    utilization: float | None = None
    host_ops: int = 0
    failure: str | None = None


@dataclass(frozen=True)
class Tuning:
    """`on` is what counted the cycles. The trials are in the order in which they were tried."""

    arch: str
    on: str
    trials: Sequence[Trial]

    @property
    def ranked(self) -> list[Trial]:
        """Those that ran, the fastest first. The host's time is unknown, so less work for it goes first."""
        ran = [trial for trial in self.trials if trial.cycles is not None]
        return sorted(ran, key=lambda trial: (trial.host_ops, trial.cycles))

    @property
    def best(self) -> Trial | None:
        return next(iter(self.ranked), None)

    def to_json(self) -> dict[str, Any]:
        best = self.best and asdict(self.best)
        return {"arch": self.arch, "on": self.on, "best": best, "trials": list(map(asdict, self.trials))}


def tune(
    source: "str | os.PathLike[str] | PtoProgram",
    tries: Mapping[str, Sequence[int]],
    machine: Machine | None = None,
    *,
    on: str = "cycle",
    dims: Mapping[str, int] | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    disable: Sequence[str] = (),
) -> Tuning:
    """Tries every combination of the values in `tries`; `dims` binds the dimensions that stay."""
    machine, dims = machine or load_machine(), dims or {}
    values = [list(dict.fromkeys(each)) for each in tries.values()]
    if on not in TIMED:
        raise InputError(f"cannot tune on '{on}'; choose from {', '.join(TIMED)}")
    if not values or not all(values):
        raise InputError("tune needs values to try, as in --try BM=32,64,128")
    if both := tries.keys() & dims.keys():
        raise InputError(f"{quote(min(both))} is given to both --try and --dim")
    if (count := math.prod(map(len, values))) > MOST_TRIALS:
        raise InputError(f"those values make {count:,} combinations; the limit is {MOST_TRIALS:,}")
    kernel = source if isinstance(source, PtoProgram) else loading.read_kernel(Path(source), "tune")
    check_names(kernel.module, {**dims, **{name: each[0] for name, each in zip(tries, values, strict=True)}})

    def trial(chosen: Mapping[str, int]) -> Trial:
        try:
            # A program of its own, or every variant would stay in memory.
            bound = PtoProgram(kernel.module).bind({**dims, **chosen}, inputs, machine)
            program = api.compile(bound, machine, disable=disable)
        except InputError as error:
            return Trial(chosen, failure=str(error))
        report = api.run(program, machine, on=on, inputs=inputs, seed=seed)
        if report.fault:
            return Trial(chosen, failure=str(report.fault))
        return Trial(chosen, report.cycles, report.utilization, len(report.host_ops))

    return Tuning(
        machine.arch.name, on, [trial(dict(zip(tries, one, strict=True))) for one in product(*values)]
    )
