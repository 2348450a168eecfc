"""Random jobs without control flow, ordered by the compiler, whose final memory shows all their work.

They are for what has no trace or needs no branches: boards, and the cycle model.
"""

import numpy as np

from tilewright.compiler.machine.dependences import find_dependences
from tilewright.compiler.machine.events import place_events
from tilewright.compiler.machine.ir import MachineOp
from tilewright.isa.binary import encoding
from tilewright.isa.binary.program import Origin
from tilewright.isa.execution import Job, Segment
from tilewright.isa.machine import Machine
from tilewright.isa.spec.hardware_contract import PEER_FIELDS
from tilewright.verification.fuzz.programs.instructions import random_instruction

_DATA_SEGMENT = 1


def random_job(machine: Machine, seed: int, length: int = 40) -> Job:
    """Loads a part of the scratchpad that straddles two banks, works on it, and stores all of it."""
    rng = np.random.default_rng(seed)
    arch = machine.arch
    size = min(256 * arch.line_bytes, arch.sram_bytes)
    start = min(
        max(int(rng.integers(1, arch.banks)) * arch.bank_bytes - size // 2, 0), arch.sram_bytes - size
    )
    whole = {"segment": _DATA_SEGMENT, "offset": 0, "sram": start, "size": size}
    by_unit: dict[str, list[str]] = {}
    for spec in machine.instructions.values():
        if spec.unit != "sequencer":
            by_unit.setdefault(spec.unit, []).extend([spec.name] * (1 if spec.action == "sync" else 4))

    instructions = [encoding.Instruction(machine.selection["TLOAD"].name, whole)]
    units = ["load", "store", "matrix", "matrix", "vector", "vector", "vector"]
    for unit in rng.choice(units, length):
        name = str(rng.choice(by_unit[unit]))
        sram, fixed = range(start, start + size), {"segment": _DATA_SEGMENT, **dict.fromkeys(PEER_FIELDS, 0)}
        instructions.append(
            random_instruction(machine, rng, name, sram=sram, segment_bytes=size, fixed=fixed)
        )
    instructions.append(encoding.Instruction(machine.selection["TSTORE"].name, whole))

    specs = [machine.instructions[instruction.name] for instruction in instructions]
    ops = [
        MachineOp(spec, encoding.with_defaults(spec, instruction.fields), Origin(0), 0)
        for spec, instruction in zip(specs, instructions, strict=True)
    ]
    events = place_events(ops, find_dependences(ops, machine), prune=True)
    ordered = [op.instruction(*each) for op, each in zip(ops, events, strict=True)]
    code = encoding.encode_all(machine, [*ordered, encoding.Instruction(machine.halt.name)])

    # Half of the bytes are small, as shifts and indices must be to have an effect.
    data = rng.integers(0, 256, size, np.uint8)
    data = np.where(rng.random(size) < 0.5, data, 24 + data % 20).astype(np.uint8)
    base = len(code) + int(rng.integers(4096))
    memory = np.zeros(base + size + 64, np.uint8)
    memory[: len(code)], memory[base : base + size] = np.frombuffer(code, np.uint8), data
    return Job(memory, (Segment(0, len(code)), Segment(base, size, writable=True)))
