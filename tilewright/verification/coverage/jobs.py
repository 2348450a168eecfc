"""Makes a job of directed instructions, and checks it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tilewright.golden.machine.memory import window
from tilewright.isa.binary import encoding
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.binary.program import Kernel, Program
from tilewright.isa.execution import Job, Segment
from tilewright.isa.footprint import footprints
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.report import Mismatch
from tilewright.runtime.budget import golden_with_cycle_limit
from tilewright.runtime.steps import KernelRun
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.verification.coverage.fitting import SEGMENT_BYTES
from tilewright.verification.fuzz.case import check_run

#: Segment 0 has the code before this offset, and data from it on.
CODE_BYTES = 1 << 20
DATA_SEGMENT = 1
_CELL_BYTES, _PROGRAM_ALIGNMENT = 32, 64
_DATA_PERIOD = 1 << 16
# Zeros, ones, infinities, NaNs and the ends of each range, as pairs of 16-bit floats and as f32.
_SPECIAL_WORDS = (
    *(0, 1, 0x80000000, 0xFFFFFFFF, 0x7FFFFFFF, 0x80808080, 0x7F7F7F7F, 0x3F800000, 0x3C003C00),
    *(0x7F800000, 0xFF800000, 0x7FC00000, 0x7F7FFFFF, 0x007FFFFF, 0x7C00FC00, 0x7BFF0001, 0x7F80FF80),
)


@dataclass(frozen=True)
class Directed:
    """A test with a purpose. A `long` one is for bins, and takes too many cycles for a coverage build."""

    name: str
    job: Job
    conditions: Conditions = field(default_factory=lambda: Conditions(latency=2))
    long: bool = False

    def check(self, simulation: Simulation) -> Mismatch | None:
        machine, kernel = simulation.machine, Kernel(self.job.code)
        golden = golden_with_cycle_limit(machine, self.job)
        program = Program(machine.arch.name, machine.identity, (), (), (kernel,))
        run = KernelRun(kernel, self.job, golden.outcome)
        return check_run(simulation, program, run, golden.cycle_limit, self.conditions)


def named(machine: Machine, action: str, unit: str | None = None) -> str | None:
    """The first instruction with this action, whatever the specification calls it."""
    specs = machine.instructions.values()
    return next((spec.name for spec in specs if spec.action == action and unit in (None, spec.unit)), None)


def words(machine: Machine, instructions: Sequence[Instruction]) -> int:
    return sum(encoding.length(machine, instruction) for instruction in instructions)


def one_by_one(machine: Machine, instructions: Sequence[Instruction]) -> list[Instruction]:
    """Each waits for the one before it, so none can race."""
    units = [frozenset([machine.instructions[instruction.name].unit]) for instruction in instructions]
    before, after = [frozenset[str](), *units], [*units[1:], frozenset[str]()]
    return [replace(i, wait=w, signal=s) for i, w, s in zip(instructions, before, after, strict=False)]


def operand_loads(machine: Machine, instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    """Gives a value to all that they read of the scratchpad, which is otherwise as the last run left it."""
    read = np.zeros(machine.arch.sram_bytes, bool)
    for instruction in instructions:
        spec = machine.instructions[instruction.name]
        for place in footprints(spec, encoding.with_defaults(spec, instruction.fields)).values():
            if place.space == "sram" and not place.writes:
                window(read, place)[...] = True
    cells = read.reshape(-1, _CELL_BYTES).any(axis=1)
    edges = np.flatnonzero(np.diff(cells, prepend=False, append=False)) * _CELL_BYTES
    load = machine.selection["TLOAD"]
    for first, end in edges.reshape(-1, 2).tolist():
        for start in range(first, end, load.fields["size"].high):
            size = min(end - start, load.fields["size"].high)
            yield Instruction(
                load.name, {"segment": DATA_SEGMENT, "offset": start, "sram": start, "size": size}
            )


def make_job(
    machine: Machine,
    rng: np.random.Generator,
    instructions: Sequence[Instruction],
    *,
    origin: int = 0,
    segments: Mapping[int, Segment] | None = None,
) -> Job:
    """Halts after the instructions, which stand at word `origin`. Every segment lies over the same data."""
    code = encoding.encode_all(machine, [*instructions, Instruction(machine.halt.name)])
    memory = np.zeros(CODE_BYTES + SEGMENT_BYTES + _DATA_PERIOD, np.uint8)
    memory[CODE_BYTES:].reshape(-1, _DATA_PERIOD)[:] = _data(rng)
    base = int(rng.integers(_DATA_PERIOD)) & -_PROGRAM_ALIGNMENT
    memory[base + origin * WORD_BYTES :][: len(code)] = np.frombuffer(code, np.uint8)
    if origin:
        jump = encoding.encode(machine, Instruction(named(machine, "branch") or "", {"target": origin}))
        memory[base:][: len(jump)] = np.frombuffer(jump, np.uint8)
    table = [Segment(base, len(memory) - base, writable=True)]
    for number in range(1, machine.limits.segments):
        skew = int(rng.integers(_DATA_PERIOD)) & (-WORD_BYTES if number == DATA_SEGMENT else -1)
        table.append(Segment(CODE_BYTES + skew, int(rng.integers(SEGMENT_BYTES, 1 << 32)), writable=True))
    return Job(memory, tuple((segments or {}).get(number, usual) for number, usual in enumerate(table)))


def _data(rng: np.random.Generator) -> np.ndarray:
    """Words of noise, of small numbers, of floats near 1 and of special values."""
    count = _DATA_PERIOD // WORD_BYTES
    noise = rng.integers(0, 1 << 32, count, np.uint32)
    kinds = [
        noise,
        noise >> rng.integers(0, 32, count, np.uint32),
        noise & 0x87FF87FF | 0x38003800,
        (rng.standard_normal(count) * 4).astype(np.float32).view(np.uint32),
        rng.choice(np.array(_SPECIAL_WORDS, np.uint32), count),
    ]
    return np.choose(rng.integers(len(kinds), size=count), kinds).astype("<u4").view(np.uint8)
