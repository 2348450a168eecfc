"""Directed generation: for each bin of an instruction or a field that is still open, a test that hits it."""

import math
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from random import Random

import numpy as np

from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.footprint import footprints
from tilewright.isa.machine import WORD_BYTES, Field, Machine
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS, PEER_FIELDS
from tilewright.verification.coverage.bins import Bin, FieldGoal, Model, instruction_bin
from tilewright.verification.coverage.fitting import Fitting, Values
from tilewright.verification.coverage.jobs import (
    CODE_BYTES,
    Directed,
    make_job,
    named,
    one_by_one,
    operand_loads,
    words,
)
from tilewright.verification.coverage.sampling import instruction_bins
from tilewright.verification.fuzz.case import random_conditions

_CONTROL = ("loop", "branch", "spawn", "halt")
_INSTRUCTIONS_IN_A_JOB = 60
#: The other fields of an instruction grow until an access has this many bytes; now and then, the second.
_SMALL_BYTES, _MEDIUM_BYTES = 160, 1000


class Director:
    """Each instruction starts as the smallest that meets its goal. Then its other fields change at random."""

    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._machine = model, model.machine
        self._random, self._rng = Random(seed), np.random.default_rng(seed)

    def closing(self, holes: Set[Bin], *, long: bool) -> Iterator[Directed]:
        """For those of the holes that need long runs, or for the others."""
        holes, straight = set(holes), []
        for name, fitting in self._model.fittings.items():
            goals = [goal for goal in self._model.goals[name] if goal.long == long]
            for goal in goals if long else [*goals, None]:
                if (goal.bin if goal else instruction_bin(name)) not in holes:
                    continue
                instruction = self._instruction(fitting, goal)
                title = goal.bin.name if goal else name
                if fitting.spec.action in _CONTROL or instruction.fields.keys() & PEER_FIELDS:
                    program = _leading_to_halt(self._machine, instruction, goal.field if goal else "")
                    instruction = program[-1]
                    yield Directed(title, make_job(self._machine, self._rng, program))
                elif long or fitting.spec.action == "unpack":  # Noise is a bad stream, which ends the run.
                    yield replace(self._straight(title, [instruction]), long=long)
                else:
                    straight.append(instruction)
                holes.difference_update(instruction_bins(self._model, instruction))
        yield from self._in_jobs("field values", straight)

    def sweep(self, each: int) -> Iterator[Directed]:
        """Of every instruction with accesses, some whose fields use their whole width. They toggle bits."""
        fittings = [f for f in self._model.fittings.values() if f.spec.accesses and f.spec.action != "unpack"]
        # An instruction with many fields needs more tries.
        tries = [f for f in fittings for _ in range(each * (1 + len(f.spec.fields) // 32 * 3))]
        return self._in_jobs("wide fields", [self._instruction(fitting, None) for fitting in tries])

    def _in_jobs(self, title: str, instructions: list[Instruction]) -> Iterator[Directed]:
        self._random.shuffle(instructions)
        for number, first in enumerate(range(0, len(instructions), _INSTRUCTIONS_IN_A_JOB)):
            test = self._straight(f"{title} {number}", instructions[first : first + _INSTRUCTIONS_IN_A_JOB])
            conditions = random_conditions(self._rng)
            yield replace(test, conditions=replace(conditions, latency=min(conditions.latency or 8, 8)))

    def _instruction(self, fitting: Fitting, goal: FieldGoal | None) -> Instruction:
        spec, pinned = fitting.spec, goal.field if goal else ""
        values = fitting.witness(goal.field, goal.value, in_use=goal.in_use) if goal else fitting.smallest()
        assert values is not None
        random = self._random
        most = max(_work(fitting, values), _MEDIUM_BYTES if random.random() < 0.1 else _SMALL_BYTES)
        # With much padding or a narrow clamp a result says little, so most instructions keep most defaults.
        wild = random.choice([0.1, 0.1, 0.4, 1])
        # Strides go last: a wide one would keep its count at 1.
        names = sorted(random.sample(list(spec.fields), len(spec.fields)), key=fitting.strides.__contains__)
        for name in names:
            if name == pinned or (goal and goal.long and name in fitting.counts):
                continue
            changed: Values | None = values | {name: self._value(fitting, spec.fields[name], wild, most)}
            if changed and name in fitting.bound:
                changed = fitting.placed(changed, pinned) if _work(fitting, changed) <= most else None
            if changed and (goal is None or goal.met(fitting, changed)):
                values = changed
        scattered = (fitting.placed(values, pinned, self._address) for _ in range(4))
        values = next(filter(None, scattered), values)
        if spec.action == "store" and not values["segment"]:  # It must spare the code.
            values |= {"offset": values["offset"] + CODE_BYTES} if pinned == "segment" else {"segment": 1}
        return Instruction(spec.name, values)

    def _value(self, fitting: Fitting, field: Field, wild: float, most: int) -> int:
        random, low, high = self._random, field.low, field.high
        if field.enum:
            return random.choice([value for value in field.enum.values() if low <= value <= high])
        if field.name in fitting.counts:
            spread = random.choice([0, 1, 3, 8, 24, most if most == _MEDIUM_BYTES else 8])
            return min(random.randint(low, low + spread), high)
        if field.bits > 4 and field.default is not None and random.random() > wild:
            return random.randint(0, min(64, high)) if field.name in fitting.strides else field.default
        if random.random() < 0.2:
            return random.choice([low, high])
        return max(random.randint(low, high) >> random.choice([0, random.randrange(field.bits)]), low)

    def _address(self, low: int, high: int) -> int:
        address = self._random.randint(low, high)
        return max(address & -WORD_BYTES, low) if high > 1 and self._random.random() < 0.6 else address

    def _straight(self, title: str, instructions: Iterable[Instruction]) -> Directed:
        machine = self._machine
        body = [part for instruction in instructions for part in self._with_sums(instruction)]
        program = one_by_one(machine, [*operand_loads(machine, body), *body])
        # Far into the segment, the high bits of the program counter are in use.
        far = self._random.randrange(16, CODE_BYTES // WORD_BYTES * 7 // 8 - words(machine, program))
        origin = far if named(machine, "branch") else 0
        return Directed(title, make_job(machine, self._rng, program, origin=origin))

    def _with_sums(self, instruction: Instruction) -> Iterator[Instruction]:
        """Sums that an instruction continues are begun before it, and those that it leaves are drained."""
        fitting, fields = self._model.fittings[instruction.name], dict(instruction.fields)
        if fitting.spec.action not in MATRIX_ACTIONS:
            yield instruction
            return
        starts = self._machine.enums["start"]
        if fields["start"] != starts["zero"]:
            yield replace(instruction, fields=fields | {"start": starts["zero"], "finish": 0})
        yield instruction
        rest = fields | {"start": starts["keep"], "finish": 1, "d_x": 0, "d_y": 0}
        if not fields["finish"] and (placed := fitting.placed(rest)):
            yield replace(instruction, fields=placed)


def _work(fitting: Fitting, values: Values) -> int:
    places = footprints(fitting.spec, values)
    sizes = {name: math.prod(place.shape) for name, place in places.items() if name != "table"}
    # Every pixel meets every weight, a row of the array at a time.
    return max([*sizes.values(), sizes.get("sums", 0) * sizes.get("w", 0) // 4])


def _leading_to_halt(machine: Machine, instruction: Instruction, pinned: str) -> list[Instruction]:
    """A program that runs a control instruction and ends cleanly. A label that is `pinned` is not gone to."""
    spec, fields = machine.instructions[instruction.name], dict(instruction.fields)
    before: list[Instruction] = []
    if fields.get("from_cores"):
        return meeting_of_cores(machine, instruction)
    if label := next((name for name, field in spec.fields.items() if field.label), None):
        after = spec.words
        if pinned != label:
            fields[label] = after
        elif spec.action == "loop":
            fields["count"] = 1
        elif spec.action == "branch":
            fields |= {"condition": machine.enums["condition"]["eq"], "imm": 1}
        else:  # Only the first spawn of a core has an effect.
            before = [replace(instruction, fields=fields | {label: 2 * after})]
    return [*before, replace(instruction, fields=fields)]


def meeting_of_cores(
    machine: Machine, last: Instruction, work: Iterable[Instruction] = ()
) -> list[Instruction]:
    """Every core does the `work`, gives a token to every core, and runs `last`."""
    cores, spawn = machine.arch.cores, machine.instructions[named(machine, "spawn") or ""]
    post = next(spec.name for spec in machine.instructions.values() if "to_cores" in spec.fields)
    start = (cores - 1) * spawn.words
    spawns = [Instruction(spawn.name, {"core": core, "target": start}) for core in range(1, cores)]
    return [*spawns, *work, Instruction(post, {"to_cores": (1 << cores) - 1}), last]
