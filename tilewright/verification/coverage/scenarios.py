"""Directed tests of what no single instruction shows: faults, events, patches, and units that compete."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from tilewright.isa.binary.encoding import Instruction, Patch
from tilewright.isa.execution import Segment
from tilewright.isa.machine import Machine
from tilewright.sim.plan import Conditions
from tilewright.verification.coverage.bins import Model, patch_extremes, working_units
from tilewright.verification.coverage.directed import meeting_of_cores
from tilewright.verification.coverage.jobs import (
    DATA_SEGMENT,
    Directed,
    make_job,
    named,
    operand_loads,
    words,
)

Program = list[Instruction]
#: Each unit has this much of the first bank to itself, in a crowd.
_SHARE = 256
_BACKLOG = 64


def scenarios(model: Model, seed: int) -> Iterator[Directed]:
    """Those that the machine has the instructions for."""
    machine, rng = model.machine, np.random.default_rng(seed)
    yield from _faults(machine, rng)
    yield Directed("patches", make_job(machine, rng, _patches(model)))
    yield Directed("events", make_job(machine, rng, list(_events(machine))))
    yield Directed("a backlog of tokens", make_job(machine, rng, _backlog(machine)))
    yield Directed("a chain of units", make_job(machine, rng, _chain(machine)))
    yield Directed("a full drain", make_job(machine, rng, _full_drain(machine)))
    crowd = make_job(machine, rng, _crowd(machine, working_units(machine)))
    yield Directed("a crowd in one bank", crowd)
    yield Directed("a crowd on a slow bus", crowd, Conditions(latency=40, stall=0.5))
    awaits = [spec.name for spec in machine.instructions.values() if "from_cores" in spec.fields]
    if machine.arch.cores > 1 and awaits:
        last = Instruction(awaits[0], {"from_cores": (1 << machine.arch.cores) - 1})
        yield Directed("a crowd on every core", make_job(machine, rng, _crowds(machine, last)))


def _op(machine: Machine, action: str, **fields: int) -> Instruction:
    return Instruction(named(machine, action) or action, fields)


def _sync(machine: Machine, unit: str, wait: str = "", signal: str = "") -> Instruction:
    name = named(machine, "sync", unit) or "sync"
    return Instruction(name, {}, frozenset(wait.split()), frozenset(signal.split()))


def _faults(machine: Machine, rng: np.random.Generator) -> Iterator[Directed]:
    def test(name: str, *program: Instruction, data: Segment | None = None) -> Directed:
        return Directed(name, make_job(machine, rng, program, segments={DATA_SEGMENT: data} if data else {}))

    copy = {"segment": DATA_SEGMENT, "offset": 0, "sram": 0, "size": 64}
    load = _op(machine, "load", **copy)
    yield test("a field out of range", _op(machine, "load", **copy | {"size": 0}))
    yield test("beyond the scratchpad", _op(machine, "load", **copy | {"sram": machine.arch.sram_bytes - 1}))
    yield test("beyond a segment", load, data=Segment(0, 63))
    yield test("a store to a read-only segment", _op(machine, "store", **copy), data=Segment(0, 64))
    # Two addresses whose high bits differ.
    for action, base in product(("load", "store"), (0x55555555, 0xAAAAAAAA)):
        yield test(f"a {action} of no memory", _op(machine, action, **copy), data=Segment(base, 64, True))
    for unit in machine.units:
        yield test(f"{unit} waits in vain", _sync(machine, unit, wait=unit))
    if named(machine, "branch"):
        far = machine.instructions[_op(machine, "branch").name].fields["target"].high
        yield test("a branch out of the program", _op(machine, "branch", target=far))
        endless = test("an endless loop", _op(machine, "branch", target=0))
        yield replace(endless, conditions=Conditions(cycle_limit=200, latency=2))
    if loop := named(machine, "loop"):
        depth, length = machine.limits.loop_depth + 1, machine.instructions[loop].words
        give = _sync(machine, "sequencer", signal="sequencer")
        end = depth * length + words(machine, [give])
        yield test("loops nested too deeply", *[_op(machine, "loop", count=2, end=end)] * depth, give)
        body = [give] * 16
        count = (1 << machine.limits.event_bits) // len(body) + 1
        flood = test(
            "too many tokens", _op(machine, "loop", count=count, end=length + words(machine, body)), *body
        )
        yield replace(flood, long=True)


def _patches(model: Model) -> Program:
    """All registers are zero, so these change nothing."""
    machine, extremes = model.machine, patch_extremes(model.machine)
    longest = max(machine.instructions.values(), key=lambda spec: spec.words)
    (_, register), (_, at), (_, bits) = (extremes[name] for name in ("register", "at", "bits"))
    patches = [Patch(0, 0, bits), Patch(register, at, 1)] * extremes["patches"][1]
    fields = model.fittings[longest.name].smallest() or {}
    patched = Instruction(longest.name, fields, patches=tuple(patches[: extremes["patches"][1]]))
    return [*_ready(machine, [patched]), patched]


def _events(machine: Machine) -> Iterator[Instruction]:
    for producer, consumer in product(machine.units, repeat=2):
        yield _sync(machine, producer, signal=consumer)
        yield _sync(machine, consumer, wait=producer)


def _backlog(machine: Machine) -> Program:
    """Every event counts up, and down again. A token that was lost would end the run in a deadlock."""
    everyone, tokens = " ".join(machine.units), min(_BACKLOG, (1 << machine.limits.event_bits) - 1)
    gives = [_sync(machine, unit, signal=everyone) for unit in machine.units]
    takes = [_sync(machine, unit, wait=everyone) for unit in machine.units]
    return gives * tokens + takes * tokens


def _ready(machine: Machine, program: Program) -> Program:
    """Loads what the program reads, and waits for it."""
    done = [_sync(machine, "load", signal="sequencer"), _sync(machine, "sequencer", wait="load")]
    return [*operand_loads(machine, program), *done]


def _busywork(machine: Machine, unit: str) -> Instruction:
    """Some hundred cycles of work, within the unit's own share of the scratchpad."""
    own = machine.units[unit].index * _SHARE
    half = own + _SHARE // 2
    if unit in ("load", "store"):
        return _op(
            machine, unit, segment=DATA_SEGMENT, offset=(unit == "store") << 16, sram=own, size=64, n1=6
        )
    if unit == "matrix":
        return _op(machine, "conv", a=own, w=own, d=half, a_width=4, run=4, n=4, groups=6, out_w=12)
    return Instruction(machine.selection["TMOV"].name, {"a": own, "d": half, "n0": 8, "n1": 24})


def _full_drain(machine: Machine) -> Program:
    """One pass for each group of wide results, of which the drain takes longer than the array."""
    arch, wide = machine.arch, machine.enums["dtype"]["i32"]
    shape = {"a_width": 1, "run": 1, "n": arch.cols, "groups": 2, "out_w": arch.accumulator_rows}
    program = [_op(machine, "conv", a=0, w=0, d=arch.bank_bytes, d_type=wide, **shape)]
    return [*_ready(machine, program), *program]


def _chain(machine: Machine) -> Program:
    """Each unit is idle while it waits for a token from each other."""
    units, program = working_units(machine), []
    for unit in units:
        program += [_sync(machine, other, wait=unit) for other in units if other != unit]
        program.append(replace(_busywork(machine, unit), signal=frozenset(units) - {unit}))
    return [*_ready(machine, program), *program]


def _crowd(machine: Machine, units: list[str]) -> Program:
    """Every queue is filled before its unit may start. Then all work at once, and in the same bank."""
    depth = machine.limits.queue_depth
    program = [_sync(machine, unit, wait="sequencer") for unit in units]
    program += [_busywork(machine, unit) for unit in units for _ in range(min(3, depth - 1))]
    program += [_sync(machine, unit) for unit in units for _ in range(depth - 4)]
    program.append(_sync(machine, "sequencer", signal=" ".join(units)))
    program += [_sync(machine, unit) for unit in units for _ in range(4)]
    return [*_ready(machine, program), *program]


def _crowds(machine: Machine, last: Instruction) -> Program:
    """Cores that run the same code must not store to one place, so each has code of its own for that."""
    shared = _crowd(machine, [unit for unit in working_units(machine) if unit != "store"])
    program = meeting_of_cores(machine, last, shared)
    spawns, common = program[: machine.arch.cores - 1], program[machine.arch.cores - 1 :]
    store, parts = _busywork(machine, "store"), []
    for core in range(machine.arch.cores):
        own = replace(
            store, fields={**store.fields, "offset": store.fields["offset"] + core * _SHARE, "n1": 40}
        )
        parts.append([*_ready(machine, [own]), own, *common, Instruction(machine.halt.name)])
    start, length = words(machine, spawns), words(machine, parts[0])
    spawns = [replace(s, fields={**s.fields, "target": start + s.fields["core"] * length}) for s in spawns]
    return [*spawns, *(instruction for part in parts for instruction in part)]
