"""Finds accesses that no event orders, whatever the timing."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tilewright.golden.memory import window
from tilewright.isa.dtypes import Array
from tilewright.isa.footprint import Footprint
from tilewright.isa.machine import InstructionSpec, Machine

#: For each unit by index, how many of its instructions are known to have retired.
Clock = tuple[int, ...]

_SPACE_NAMES = {"sram": "scratchpad", "external": "external"}


class RaceError(Exception):
    """The program's result would depend on timing."""


def merge(first: Clock, second: Clock) -> Clock:
    return tuple(map(max, first, second))


class RaceChecker:
    """Remembers, for each byte and unit, the last instruction that read it and that wrote it."""

    def __init__(self, machine: Machine, external_bytes: int) -> None:
        self._machine = machine
        self._sizes = {"sram": machine.arch.sram_bytes, "external": external_bytes}
        self._last: dict[tuple[str, str, bool], Array] = {}
        self._history: dict[str, list[tuple[int, str]]] = {unit: [] for unit in machine.units}

    def check(self, spec: InstructionSpec, pc: int, places: Mapping[str, Footprint], known: Clock) -> None:
        """Records a unit's next instruction, which starts after those in `known`."""
        places = {name: _without_repeats(p) for name, p in places.items() if p.space != "accumulator"}
        for place in places.values():
            self._check_against_history(spec, place, known)
        self._history[spec.unit].append((pc, spec.name))
        number = len(self._history[spec.unit])
        # Writes go first, so that the instruction's own reads are checked against them.
        for name, place in sorted(places.items(), key=lambda item: not item[1].writes):
            if not place.writes and self._reads_own_result(spec, name, places, number):
                raise RaceError(f"its result overlaps its operand {name}")
            key = (place.space, spec.unit, place.writes)
            if key not in self._last:
                self._last[key] = np.zeros(self._sizes[place.space], np.int32)
            window(self._last[key], place)[...] = number

    def _check_against_history(self, spec: InstructionSpec, place: Footprint, known: Clock) -> None:
        for (space, unit, wrote), last in self._last.items():
            ordered = known[self._machine.units[unit].index]
            if space != place.space or ordered == len(self._history[unit]):
                continue
            # A unit's writes land in order, after the reads of all its earlier instructions.
            if not (wrote or place.writes) or (unit == spec.unit and place.writes):
                continue
            cells = window(last, place)
            if cells.max() > ordered:
                index = int(cells.argmax())
                other_pc, other_name = self._history[unit][cells.flat[index] - 1]
                raise RaceError(
                    f"it {'writes' if place.writes else 'reads'} {_SPACE_NAMES[space]} byte "
                    f"{place.addresses()[index]:#x}, which {other_name} at pc {other_pc} "
                    f"{'writes' if wrote else 'reads'}, and no event orders the two; add signal={spec.unit} "
                    f"to that one and wait={unit} to this"
                )

    def _reads_own_result(
        self, spec: InstructionSpec, name: str, places: Mapping[str, Footprint], number: int
    ) -> bool:
        operand, result = places[name], places.get("d")
        if result is None or result.space != operand.space:
            return False
        if result.end <= operand.base or operand.end <= result.base:
            return False
        in_place = spec.action in ("map", "lookup") and name != "table" and not result.overlaps_itself
        if in_place and replace(operand, writes=True) == result:
            return False
        return bool((window(self._last[operand.space, spec.unit, True], operand) == number).any())


def _without_repeats(place: Footprint) -> Footprint:
    return replace(place, dims=tuple(dim for dim in place.dims if dim[0] > 1))
