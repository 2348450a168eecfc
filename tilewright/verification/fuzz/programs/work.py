"""Random instructions for the units' queues."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from tilewright.isa.binary.program import CONSTANT_SEGMENT, SCRATCH_SEGMENT
from tilewright.isa.footprint import footprints
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.spec.hardware_contract import MATRIX_ACTIONS, PEER_FIELDS
from tilewright.verification.fuzz.programs.data import random_stream
from tilewright.verification.fuzz.programs.fields import roles_of
from tilewright.verification.fuzz.programs.instructions import legal_fields
from tilewright.verification.fuzz.programs.linking import PAGE_BYTES
from tilewright.verification.fuzz.programs.memory import Memory
from tilewright.verification.fuzz.programs.operands import Room
from tilewright.verification.fuzz.programs.sketch import Op, with_action

_SUMS_SHAPE = ("out_h", "out_w", "n")
_RIVAL_BYTES, _RIVAL_CYCLES = 1024, 100


@dataclass
class Scope:
    """What a block knows. `counters` gives the last value of each loop's register around it.

    `rounds` is how often it runs, `depth` how many hardware loops are open, and `sums` the matrix instruction
    whose sums are still in the accumulator.
    """

    counters: Mapping[int, int] = field(default_factory=dict)
    rounds: int = 1
    depth: int = 0
    nesting: int = 0
    sums: Op | None = None
    written: list[int] = field(default_factory=list)


class Work:
    def __init__(self, machine: Machine, rng: Random, memory: Memory) -> None:
        self._machine, self._rng, self._memory = machine, rng, memory
        #: The compressed streams, which follow the random bytes of the constants.
        self.streams = b""

    def op(self, spec: InstructionSpec, scope: Scope, cycles: int, **fixed: int) -> Op:
        rng, memory = self._rng, self._memory
        segment = rng.choice(memory.writable if spec.action == "store" else list(memory.segments))
        windows = {"sram": memory.sram, "external": memory.segments[segment]}
        arch, tensor = self._machine.arch, memory.tensors.get(segment)
        pages = [-tensor.phase % PAGE_BYTES] if tensor else []
        edges = {"sram": range(0, arch.sram_bytes, arch.bank_bytes), "external": pages}
        slack = sum(scope.counters.values())
        movers = [r for r in scope.counters if rng.random() < 0.7]
        if 2 * slack > min(len(window) for space in windows.values() for window in space):
            slack, movers = 0, []
        if spec.action == "unpack":
            return self._unpack(spec, Room(windows, slack, edges), cycles, movers)
        chain = self._chain(spec, scope)
        shape = {name: chain.pop(name) for name in _SUMS_SHAPE if name in chain}
        fixed = {"segment": segment, **dict.fromkeys(PEER_FIELDS, 0), **chain, **fixed}
        fields = legal_fields(
            self._machine, rng, spec, Room(windows, slack, edges), cycles, fixed, at_most=shape
        )
        bases = roles_of(self._machine, spec.name).bases
        op = Op(spec.name, fields, tuple((rng.choice(bases), register) for register in movers if bases))
        if spec.action in MATRIX_ACTIONS:
            scope.sums = None if fields["finish"] else op
        return op

    def _unpack(
        self,
        spec: InstructionSpec,
        room: Room,
        cycles: int,
        movers: Sequence[int],
        stretch: str | None = None,
    ) -> Op:
        rng, fixed = self._rng, {"segment": CONSTANT_SEGMENT, "size": 1}
        fields = legal_fields(self._machine, rng, spec, room, cycles, fixed, stretch=stretch)
        stream, code = random_stream(rng, fields["length"], self._machine.arch.line_bytes)
        self.streams += rng.randbytes(rng.choice((0, rng.randrange(self._machine.arch.bus_bytes))))
        offset = len(self._memory.segments[CONSTANT_SEGMENT][0]) + len(self.streams)
        self.streams += stream
        fields |= {"offset": offset, "size": len(stream), **code._asdict()}
        return Op(spec.name, fields, tuple(("sram", register) for register in movers))

    def stretched(self, spec: InstructionSpec, scope: Scope, cycles: int, count: str) -> Op:
        """One count as large as `cycles` and the memories allow."""
        windows = {
            "sram": [range(self._machine.arch.sram_bytes)],
            "external": [range(self._memory.scratch_bytes)],
        }
        if spec.action == "unpack":
            return self._unpack(spec, Room(windows), cycles // 4, (), "length")
        fixed = {"segment": SCRATCH_SEGMENT, "start": self._machine.enums["start"]["zero"], "finish": 1}
        scope.sums = None if spec.action in MATRIX_ACTIONS else scope.sums
        return Op(
            spec.name,
            legal_fields(self._machine, self._rng, spec, Room(windows), cycles, fixed, stretch=count),
        )

    def rival(self, op: Op) -> Op:
        """A slow copy that takes the bank of the result, or of an operand, away from `op` now and then."""
        machine, rng, arch = self._machine, self._rng, self._machine.arch
        places = [
            p for p in footprints(machine.instructions[op.name], op.fields).values() if p.space == "sram"
        ]
        place = rng.choice([p for p in places if p.writes and rng.random() < 0.6] or places)
        size = min(_RIVAL_BYTES, arch.bank_bytes)
        start = place.base // arch.bank_bytes * arch.bank_bytes + rng.randint(0, arch.bank_bytes - size)
        return self.long_copy("load" if place.writes else "store", [range(start, start + size)])

    def long_copy(self, action: str, sram: Sequence[range]) -> Op:
        machine, rng, segment = self._machine, self._rng, self._rng.choice(self._memory.writable)
        spec, room = (
            with_action(machine, action, action),
            Room({"sram": sram, "external": self._memory.segments[segment]}),
        )
        shape = {"size": rng.randint(1, 8), "n1": rng.randint(16, 48), "n2": 1}
        return Op(
            spec.name,
            legal_fields(machine, rng, spec, room, _RIVAL_CYCLES, {"segment": segment}, at_most=shape),
        )

    def _chain(self, spec: InstructionSpec, scope: Scope) -> dict[str, int]:
        """Sums go on only from the matrix instruction just before, and in no more pixels or channels."""
        if spec.action not in MATRIX_ACTIONS:
            return {}
        rng, starts = self._rng, self._machine.enums["start"]
        if scope.sums is None or rng.random() < 0.1:
            return {"start": starts["zero"], "finish": int(rng.random() < 0.65)}
        shape = {name: scope.sums.fields[name] for name in _SUMS_SHAPE}
        if rng.random() < 0.3:
            shape["out_h"], shape["out_w"] = shape["out_w"], shape["out_h"]
            name = rng.choice(_SUMS_SHAPE)
            shape[name] = rng.randint(1, shape[name])
        start = "keep" if spec.needs_floats or rng.random() < 0.6 else "shifted"
        return {**shape, "start": starts[start], "finish": int(rng.random() < 0.7)}


def by_unit(specs: Sequence[InstructionSpec]) -> dict[str, list[InstructionSpec]]:
    units: dict[str, list[InstructionSpec]] = {}
    for spec in specs:
        units.setdefault(spec.unit, []).append(spec)
    return units
