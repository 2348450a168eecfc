"""Makes a small job of directed instructions, as every job is run again for each mutant."""

from collections.abc import Sequence

import numpy as np

from tilewright.isa.binary.encoding import Instruction, encode_all
from tilewright.isa.dtypes import Array
from tilewright.isa.execution import Job, Segment
from tilewright.isa.machine import Machine
from tilewright.verification.coverage.jobs import named, one_by_one, operand_loads

_BLOCK = 64


def small_job(machine: Machine, program: Sequence[Instruction], data: Array, core: int = 0) -> Job:
    """`core` runs the program, which has no labels, and halts. Segment 1 is `data`."""
    halt, start = Instruction(machine.halt.name), []
    if core:
        spawn = machine.instructions[named(machine, "spawn") or ""]
        start = [Instruction(spawn.name, {"core": core, "target": spawn.words + machine.halt.words}), halt]
    code = encode_all(machine, [*start, *program, halt])
    padded = np.frombuffer(code + bytes(-len(code) % _BLOCK), np.uint8)
    segments = Segment(0, len(code)), Segment(len(padded), len(data), writable=True)
    return Job(np.concatenate([padded, data]), segments)


def loads_for(machine: Machine, program: Sequence[Instruction]) -> list[Instruction]:
    """Copies what the program reads from the same addresses of the data, and waits for it."""
    wait = Instruction(named(machine, "sync", "sequencer") or "")
    return one_by_one(machine, [*operand_loads(machine, program), wait])
