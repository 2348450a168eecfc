"""The functional bins of a machine, from its specification alone."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product

from tilewright.isa.machine import WORD_BITS, Machine
from tilewright.verification.coverage.fitting import Fitting

#: A count above this takes long to run. Instructions of one action share its bin, as they share its counters.
LONG_COUNT = 1024
_STALL = re.compile("stall|conflict|contention")


@dataclass(frozen=True)
class Bin:
    group: str
    name: str


@dataclass(frozen=True)
class FieldGoal:
    """What an instruction needs to hit a bin: a value of one field, or with `or_more`, at least that."""

    bin: Bin
    field: str
    value: int
    or_more: bool = False
    in_use: bool = False
    long: bool = False

    def met(self, fitting: Fitting, values: Mapping[str, int]) -> bool:
        value = values[self.field]
        reached = value >= self.value if self.or_more else value == self.value
        return reached and (not self.in_use or fitting.in_use(self.field, values))


def instruction_bin(name: str) -> Bin:
    return Bin("instructions", name)


def event_bin(producer: str, consumer: str) -> Bin:
    return Bin("events", f"{consumer} waits for {producer}")


def patch_bin(field: str, value: int) -> Bin:
    return Bin("patches", f"{field}={value}")


def pair_bin(first: str, second: str) -> Bin:
    """A unit is at work beside itself on two cores."""
    return Bin("unit pairs", f"{first} on two cores" if first == second else f"{first} with {second}")


def stall_bin(counter: str) -> Bin:
    return Bin("stall causes", counter)


def fault_bin(fault: str) -> Bin:
    return Bin("faults", fault)


def working_units(machine: Machine) -> list[str]:
    """The units with a queue and something to do."""
    used = {spec.unit for spec in machine.instructions.values() if spec.accesses}
    return [unit for unit in machine.units if unit in used and unit != "sequencer"]


def patch_extremes(machine: Machine) -> dict[str, tuple[int, int]]:
    """Of the number of patch words, and of each field of one."""
    last_bit = max(spec.words for spec in machine.instructions.values()) * WORD_BITS - 1
    fields = {"patches": machine.header["patches"], **machine.patch}
    extremes = {name: (field.low, field.high) for name, field in fields.items()}
    return extremes | {"at": (0, min(last_bit, machine.patch["at"].high))}


class Model:
    """`bins` has every bin in order, and `goals` those of each instruction's fields."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.fittings = {name: Fitting(machine, spec) for name, spec in machine.instructions.items()}
        found: dict[object, list[tuple[str, int]]] = {}
        self.goals = {name: list(_goals(fitting, found)) for name, fitting in self.fittings.items()}
        units, several = working_units(machine), machine.arch.cores > 1
        stalls = [c for c in machine.counters if _STALL.search(c) and (several or "contention" not in c)]
        bins = [
            *map(instruction_bin, machine.instructions),
            *(goal.bin for goals in self.goals.values() for goal in goals),
            *(patch_bin(name, value) for name, both in patch_extremes(machine).items() for value in both),
            *(event_bin(*pair) for pair in product(machine.units, repeat=2)),
            *(pair_bin(*pair) for pair in combinations(units, 2)),
            *(pair_bin(unit, unit) for unit in units if several),
            *map(stall_bin, stalls),
            *map(fault_bin, machine.faults),
        ]
        self.bins = list(dict.fromkeys(bins))


@cache
def model_of(machine: Machine) -> Model:
    return Model(machine)


def _goals(fitting: Fitting, found: dict[object, list[tuple[str, int]]]) -> Iterator[FieldGoal]:
    """`found` spares the instructions of one format the same search."""
    spec = fitting.spec
    shape = (
        spec.accesses,
        spec.requires,
        *((spec.fields[n].low, spec.fields[n].high) for n in fitting.bound),
    )
    for name, field in spec.fields.items():
        if field.enum:
            for label, value in field.enum.items():
                if field.low <= value <= field.high and fitting.witness(name, value):
                    yield FieldGoal(Bin("enum values", f"{spec.name} {name}={label}"), name, value)
            continue
        key = (shape, name, field.low, field.high)
        if key not in found:
            found[key] = _extremes(fitting, name)
        for kind, value in found[key]:
            long = name in fitting.counts and value > LONG_COUNT
            owner = f"any {spec.action}" if long else spec.name
            place = Bin("field extremes", f"{owner} {name}={value} ({kind})")
            yield FieldGoal(place, name, value, kind != "min", kind == "max in use", long)


def _extremes(fitting: Fitting, name: str) -> list[tuple[str, int]]:
    field = fitting.spec.fields[name]
    if name not in fitting.bound:
        low, high, used = field.low, field.high, None
    else:
        lowest, highest = fitting.lowest(name), fitting.highest(name)
        if lowest is None or highest is None:
            return []
        addresses = name in fitting.bases | fitting.strides
        low, high, used = lowest, highest, fitting.highest(name, in_use=True) if addresses else None
    extremes = [("min", low), *([("max", high)] if high != low and high != used else [])]
    return extremes + ([] if used is None else [("max in use", used)])
