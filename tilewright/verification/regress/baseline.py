"""The cycle counts that each machine is held to."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tilewright.files import write_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.textfile import read_text

PACKAGED = Path(__file__).with_name("baseline.json")
#: How many percent more cycles than its baseline a test may take, by tier.
ALLOWANCES = {"operator": 3, "network": 5, "scenario": 5}

_MAX_BYTES = 16 << 20


class _Counts(BaseModel):
    """A machine is known by its sizes, so that a changed specification or RTL is held to the same counts."""

    model_config = ConfigDict(extra="forbid", strict=True)
    name: str
    sizes: str
    cycles: dict[str, Annotated[int, Field(ge=0, lt=1 << 63)]]


class Baseline(BaseModel):
    """Workloads go by names such as `network/digits`."""

    model_config = ConfigDict(extra="forbid", strict=True)
    version: Literal[1]
    machines: list[_Counts]

    def cycles(self, machine: Machine, workload: str) -> int | None:
        counts = self._of(machine)
        return counts.cycles.get(workload) if counts else None

    def most_cycles(self, workload: str) -> int | None:
        return max((each.cycles[workload] for each in self.machines if workload in each.cycles), default=None)

    def record(self, machine: Machine, cycles: Mapping[str, int]) -> None:
        if counts := self._of(machine):
            counts.cycles.update(cycles)
        else:
            sizes = " ".join(machine.arch.settings)
            self.machines.append(_Counts(name=machine.arch.name, sizes=sizes, cycles=dict(cycles)))

    def write(self, path: Path) -> None:
        write_bytes(path, json.dumps(self.model_dump(), indent=2).encode() + b"\n")

    def _of(self, machine: Machine) -> _Counts | None:
        sizes = set(machine.arch.settings)
        return next((each for each in self.machines if set(each.sizes.split()) == sizes), None)


def read_baseline(path: Path) -> Baseline:
    try:
        return Baseline.model_validate_json(read_text(path, limit=_MAX_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{path} is not a baseline of version 1, as --record writes it: {problem}") from None


@cache
def packaged_baseline() -> Baseline:
    return read_baseline(PACKAGED)


def slowdown(workload: str, cycles: int, before: int) -> str | None:
    """What is wrong with a cycle count, if anything."""
    allowance = ALLOWANCES[workload.partition("/")[0]]
    if cycles * 100 <= before * (100 + allowance):
        return None
    return (
        f"{workload} takes {cycles:,} cycles, {cycles / max(before, 1) - 1:.1%} more than its baseline of "
        f"{before:,}; {allowance}% is allowed"
    )
