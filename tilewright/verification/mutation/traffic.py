"""Cases in which every core is at work."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from tilewright.hw.axi import MAX_OUTSTANDING
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job
from tilewright.isa.machine import Machine
from tilewright.sim.plan import Conditions
from tilewright.verification.coverage.jobs import DATA_SEGMENT, Directed, named, words
from tilewright.verification.mutation.jobs import loads_for, small_job

_BUSES = {
    "a quick": Conditions(latency=1),
    "a stalling": Conditions(latency=3, stall=0.5),
    "a distant": Conditions(latency=3 * MAX_OUTSTANDING),
}
_LONG_ROW_WORDS, _BLOCK = 37, 64


def traffic_cases(machine: Machine) -> Iterator[Directed]:
    """All load and store at once, until each queue on the way to the bus is full."""
    word, cores = machine.arch.bus_bytes, machine.arch.cores
    shapes = {"short": (word - 1, MAX_OUTSTANDING + 16), "long": (_LONG_ROW_WORDS * word + 1, 6)}
    for (rows, (size, count)), (bus, conditions) in product(shapes.items(), _BUSES.items()):
        pitch = size + 1
        data = np.random.default_rng(0).integers(0, 256, (cores + 1) * pitch * count, np.uint8)
        copy = {"segment": DATA_SEGMENT, "size": size, "n1": count, "offset1": pitch}
        load = Instruction(named(machine, "load") or "", copy | {"offset": 0, "sram": 2 * pitch})
        parts = []
        for core in range(cores):
            own = copy | {"offset": (core + 1) * pitch * count, "sram": 0}
            store = Instruction(named(machine, "store") or "", own)
            parts.append([*loads_for(machine, [store]), store, load])
        yield Directed(f"{rows} rows on {bus} bus", _on_each_core(machine, parts, data), conditions)


def ending_cases(machine: Machine) -> Iterator[Directed]:
    """The first core and the last end in different ways, and the run's fault must be the right one's."""
    if (cores := machine.arch.cores) == 1:
        return
    data = np.zeros(_BLOCK, np.uint8)
    copy = {"segment": DATA_SEGMENT, "offset": 0, "sram": 0, "size": 1}
    load, store = (Instruction(named(machine, action) or "", copy) for action in ("load", "store"))
    absent = copy | {"offset": len(data)}
    waits = {"a halt": load, "a deadlock": replace(load, wait=frozenset({"store"}))}
    failures = {
        "an illegal load": replace(load, fields=copy | {"size": 0}),
        "a load of no memory": replace(load, fields=absent),
        "a store to no memory": replace(store, fields=absent),
    }
    endings = waits | failures
    for first, last in product(endings, repeat=2):
        if first in waits or last in waits:  # Of two failures, timing picks one.
            ends = [endings[first], *[load] * (cores - 2), endings[last]]
            job = _on_each_core(machine, [[*loads_for(machine, [store]), end] for end in ends], data)
            code, present = job.segments
            job = replace(job, segments=(code, replace(present, length=2 * len(data))))
            yield Directed(f"{first} beside {last}", job)


def _on_each_core(machine: Machine, parts: Sequence[Sequence[Instruction]], data: Array) -> Job:
    halt, program = Instruction(machine.halt.name), list[Instruction]()
    spawns = []
    for core, part in enumerate(parts):
        if core:
            spawn = machine.instructions[named(machine, "spawn") or ""]
            target = (len(parts) - 1) * spawn.words + words(machine, program)
            spawns.append(Instruction(spawn.name, {"core": core, "target": target}))
        program += [*part, halt]
    return small_job(machine, [*spawns, *program], data)
