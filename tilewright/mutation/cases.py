"""The cases that mutants meet, the cheapest killers first."""

from dataclasses import replace
from itertools import cycle
from random import Random

from tilewright.fuzz.case import Case
from tilewright.fuzz.kinds import make_case
from tilewright.fuzz.programs.case import ProgramCase
from tilewright.fuzz.programs.case import make_case as make_program
from tilewright.fuzz.programs.memory import random_memory
from tilewright.fuzz.programs.sketch import Op, Sketch
from tilewright.fuzz.programs.work import Scope, Work
from tilewright.isa.encoding import with_defaults
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.program import CONSTANT_SEGMENT
from tilewright.sim.plan import Conditions

_DWELLING_SIZE = 12
_WINDOW_BYTES, _CONTESTED_OPS, _CONTESTED_CYCLES = 512, 6, 100


def all_cases(machine: Machine, count: int) -> dict[str, Case]:
    """`count` of the fuzzer's, a fifth of them faults, and one directed case for each vector instruction."""
    faults = {f"fault {seed}": make_case("fault", machine, seed) for seed in range(count // 5)}
    return program_cases(machine, count - len(faults)) | contested_cases(machine) | faults


def program_cases(machine: Machine, count: int) -> dict[str, Case]:
    """Two in three dwell on one instruction after another, among loads."""
    load, specs = machine.selection["TLOAD"].name, machine.instructions.values()
    names = cycle(spec.name for spec in specs if spec.accesses and spec.unit != "sequencer")
    cases: dict[str, Case] = {}
    for seed in range(count):
        if seed % 3:
            name = next(names)
            cases[f"program {seed} of {name}"] = make_program(machine, seed, _DWELLING_SIZE, [name, load])
        else:
            cases[f"program {seed}"] = make_program(machine, seed)
    return cases


def contested_cases(machine: Machine) -> dict[str, Case]:
    specs = (spec for spec in machine.instructions.values() if spec.unit == "vector" and spec.accesses)
    return {f"contested {spec.name}": _contested(machine, spec) for spec in specs}


def _contested(machine: Machine, spec: InstructionSpec) -> ProgramCase:
    """A load keeps taking the bank of the results, so the lanes' pipeline stalls with items in it."""
    rng, load = Random(spec.name), machine.selection["TLOAD"]
    *windows, loaded = (range(n * _WINDOW_BYTES, (n + 1) * _WINDOW_BYTES) for n in range(4))
    memory = replace(random_memory(machine, rng), sram=windows)
    fields = {"segment": memory.image, "offset": 0, "sram": loaded.start, "size": _WINDOW_BYTES, "n1": 2}
    work = Work(machine, rng, memory)
    ops = [work.op(spec, Scope(), _CONTESTED_CYCLES) for _ in range(_CONTESTED_OPS)]
    ops.insert(1, Op(load.name, with_defaults(load, fields)))
    steps = tuple((0, op) for op in (*ops, Op(machine.halt.name, {})))
    constants = len(memory.segments[CONSTANT_SEGMENT][0])
    sketch = Sketch(
        steps, memory.tensors, memory.image, constants, memory.scratch_bytes, rng.getrandbits(32), False
    )
    return ProgramCase(machine, sketch, Conditions(latency=2, stall=0.25))
