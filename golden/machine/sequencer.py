"""Program order: fetch, static checks, scalar registers, loops and branches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tilewright.golden.machine.bus_errors import BusErrors
from tilewright.isa.binary import encoding
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.execution import Segment
from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import WORD_BYTES, InstructionSpec, Machine
from tilewright.isa.spec.expression import INT32, evaluate


class MachineFault(Exception):
    """Stops a run. `name` is one of the specification's faults."""

    def __init__(self, name: str, pc: int, core: int = 0) -> None:
        super().__init__(name)
        self.name, self.pc, self.core = name, pc, core


@dataclass(frozen=True)
class Issued:
    """An instruction that passed the static checks. Its external footprints are at bus addresses."""

    pc: int
    spec: InstructionSpec
    instruction: Instruction
    places: Mapping[str, Footprint]
    core: int = 0

    @property
    def words(self) -> int:
        return self.spec.words + len(self.instruction.patches)


@dataclass
class _Loop:
    start: int
    end: int
    remaining: int


class Sequencer:
    def __init__(
        self,
        machine: Machine,
        code: bytes,
        segments: Sequence[Segment],
        core: int = 0,
        start: int = 0,
        errors: BusErrors | None = None,
    ) -> None:
        self._machine, self._code, self._segments, self._errors = machine, code, segments, errors
        self._registers = [0] * machine.limits.scalar_registers
        self._loops: list[_Loop] = []
        self._pc, self._core = start, core
        self._unpatched: dict[int, Issued] = {}

    @property
    def state(self) -> tuple[int, ...]:
        """All that decides what comes next, but for the scratchpad."""
        return (self._pc, *self._registers, *(n for loop in self._loops for n in vars(loop).values()))

    def next(self) -> Issued:
        """Fetches and checks the next instruction."""
        while self._loops and self._pc == self._loops[-1].end:
            self._loops[-1].remaining -= 1
            if self._loops[-1].remaining:
                self._pc = self._loops[-1].start
            else:
                self._loops.pop()
        issued = self._unpatched.get(self._pc) or self._fetch()
        if not issued.instruction.patches:
            self._unpatched[self._pc] = issued
        self._pc += issued.words
        return issued

    def act(self, issued: Issued, fetched: int = 0) -> None:
        """Runs one of the sequencer's own instructions. `fetched` is what a `fetch` read."""
        fields, action = issued.instruction.fields, issued.spec.action
        if action == "scalar":
            assert issued.spec.lane is not None
            self._set(
                fields["rd"], evaluate(issued.spec.lane, {**fields, "a": self._registers[fields["ra"]]})
            )
        elif action == "fetch":
            self._set(fields["rd"], fetched)
        elif action == "branch":
            a, b = self._registers[fields["ra"]], fields["imm"]
            outcomes = {"eq": a == b, "ne": a != b, "lt": a < b, "ge": a >= b}
            codes = self._machine.enums["condition"]
            if any(taken and codes[name] == fields["condition"] for name, taken in outcomes.items()):
                self._pc = fields["target"]
        elif action == "loop" and fields["count"] == 0:
            self._pc = fields["end"]
        elif action == "loop":
            if len(self._loops) == self._machine.limits.loop_depth:
                raise MachineFault("loop_depth", issued.pc)
            self._loops.append(_Loop(self._pc, fields["end"], fields["count"]))
            if fields["end"] == self._pc:
                self._loops.pop()

    def _set(self, register: int, value: int) -> None:
        if register:
            self._registers[register] = (value - INT32[0]) % (1 << 32) + INT32[0]

    def _fetch(self) -> Issued:
        failed = self._errors.first_in_code(self._pc) if self._errors else None
        code = self._code if failed is None else self._code[: failed * WORD_BYTES]
        try:
            instruction = encoding.decode(self._machine, code, self._pc, self._registers)
        except encoding.TruncatedError:
            raise MachineFault("program_range" if failed is None else "bus_error", self._pc) from None
        except encoding.EncodingError:
            raise MachineFault("illegal_instruction", self._pc) from None
        spec = self._machine.instructions[instruction.name]
        if encoding.illegality(spec, instruction.fields):
            raise MachineFault("illegal_instruction", self._pc)
        places = footprints(spec, instruction.fields)
        limits = {"sram": self._machine.arch.sram_bytes, "accumulator": self._machine.arch.accumulator_rows}
        if any(place.space in limits and place.end > limits[place.space] for place in places.values()):
            raise MachineFault("sram_range", self._pc)
        for name, place in places.items():
            if place.space == "external":
                number = instruction.fields["segment"]
                segment = self._segments[number] if number < len(self._segments) else Segment(0, 0)
                if place.end > segment.length or (place.writes and not segment.writable):
                    raise MachineFault("segment_range", self._pc)
                places[name] = replace(place, base=segment.base + place.base)
        return Issued(self._pc, spec, instruction, places, self._core)


class EndlessLoops:
    """A branch back to a state seen before, with nothing done between, is an endless loop."""

    def __init__(self, sequencer: Sequencer) -> None:
        self._sequencer = sequencer
        self._seen: set[tuple[int, ...]] = set()

    def closes(self, issued: Issued) -> bool:
        """Sees each instruction once the sequencer is done with it."""
        if issued.spec.action not in ("branch", "scalar", "loop") or issued.instruction.signal:
            self._seen.clear()
        elif issued.spec.action == "branch" and not issued.instruction.wait:
            if self._sequencer.state in self._seen:
                return True
            self._seen.add(self._sequencer.state)
        return False
