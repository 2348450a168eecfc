"""The sequencer's registers: loop counters, addresses that advance with them, and scalar arithmetic."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tilewright.compiler.machine.ir import Control, Item, MachineOp, each_item
from tilewright.isa.binary import encoding
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.binary.program import Origin
from tilewright.isa.errors import InputError
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.pto.ir import ends_early
from tilewright.isa.pto.scalars import Number, Terms, split, wrap
from tilewright.isa.spec.expression import evaluate

#: A scalar that was just worked out, and the latest `element`.
SCRATCH, FETCHED = 1, 2
#: Registers that no address takes, so that one instruction can have several worked out.
_SPARE = 2

#: Counters by name, each with its factor.
Sum = frozenset[tuple[str, int]]


def find_spec(machine: Machine, action: str, unit: str = "sequencer") -> InstructionSpec:
    for spec in machine.instructions.values():
        if (spec.action, spec.unit) == (action, unit) and (
            action != "scalar" or (spec.lane and evaluate(spec.lane, {"a": 1000, "imm": 234}) == 1234)
        ):
            return spec
    raise InputError(
        f"this program needs a {action} instruction of the {unit}, which the specification lacks"
    )


@dataclass(frozen=True)
class OpenLoop:
    """A loop around more levels than the hardware has counts `left` down and branches."""

    name: str
    counter: int
    left: int | None
    sums: Mapping[Sum, int]


class Registers:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._loops = machine, list[OpenLoop]()
        self._free = list(range(machine.limits.scalar_registers - 1, FETCHED, -1))
        self._specs: dict[str, InstructionSpec] = {}

    def instruction(self, action: str, *patches: tuple[str, int], **fields: int) -> Instruction:
        if action not in self._specs:
            self._specs[action] = find_spec(self._machine, action)
        spec = self._specs[action]
        return MachineOp(spec, encoding.with_defaults(spec, fields), Origin(0)).instruction(patches=patches)

    def add(self, target: int, *sources: int, constant: int = 0) -> Instruction:
        first, *others = sources or (0,)
        return self.instruction(
            "scalar", *(("imm", other) for other in others), rd=target, ra=first, imm=wrap(constant)
        )

    def enter(self, loop: Control) -> tuple[OpenLoop, list[Instruction]]:
        """Gives a register to each address that the loop moves, as far as inner loops can spare them."""
        name, branches = loop.op.attributes["counter"], self._branches(loop)
        if len(self._free) < 1 + branches:
            raise self._too_deep(loop)
        counter, left = self._free.pop(), self._free.pop() if branches else None
        room = max(len(self._free) - _SPARE - self._needed(loop.bodies[0]), 0)
        sums = {each: self._free.pop() for each in _moved_by(loop)[:room]}
        code = [self.add(counter)]
        for each, register in sums.items():
            code += self._sum_into(
                register, self._factors(frozenset(term for term in each if term[0] != name))
            )
        self._loops.append(OpenLoop(name, counter, left, sums))
        return self._loops[-1], code

    def last_iteration(self) -> Instruction:
        left = self._loops[-1].left
        assert left is not None
        return self.add(left, constant=1)

    def leave(self) -> list[Instruction]:
        """Gives the instructions that end a round."""
        loop = self._loops.pop()
        self._free += [*loop.sums.values(), *filter(None, [loop.left]), loop.counter]
        steps = [(register, dict(each)[loop.name]) for each, register in loop.sums.items()]
        return [self.add(register, register, constant=step) for register, step in [*steps, (loop.counter, 1)]]

    def work_out(self, number: Number) -> list[Instruction]:
        """Leaves it in `SCRATCH`."""
        constant, terms = split(number)
        return list(self._sum_into(SCRATCH, self._factors_of(terms), constant))

    def patches(self, op: MachineOp) -> tuple[list[Instruction], list[tuple[str, int]]]:
        """What must run before the instruction, and the registers to add to its fields."""
        code: list[Instruction] = []
        patches, scratch = list[tuple[str, int]](), [*self._free, SCRATCH]
        most = self._machine.header["patches"].high // max(len(op.shifts), 1)
        for name, shift in op.shifts.items():
            factors = self._factors_of(shift.terms)
            if min(factors.values()) < 0 or sum(factors.values()) > most:
                if not scratch:
                    raise InputError("loops nest too deeply for the machine's registers")
                code += self._sum_into(scratch[-1], factors)
                factors = {scratch.pop(): 1}
            patches += [(name, register) for register, factor in factors.items() for _ in range(factor)]
        return code, patches

    def _factors_of(self, terms: Terms) -> dict[int, int]:
        fetched = sum(factor for atom, factor in terms if atom.kind == "value")
        return self._factors(_counters(terms)) | ({FETCHED: fetched} if fetched else {})

    def _factors(self, wanted: Sum) -> dict[int, int]:
        """By register."""
        for loop in self._loops:
            if wanted in loop.sums:
                return {loop.sums[wanted]: 1}
        return {loop.counter: factor for loop in self._loops for name, factor in wanted if name == loop.name}

    def _sum_into(self, target: int, factors: Mapping[int, int], constant: int = 0) -> Iterator[Instruction]:
        # The sequencer only adds, so this doubles its way through the factors' bits. A negative one has 32.
        bits = {register: factor % (1 << 32) for register, factor in factors.items()}
        most = self._machine.header["patches"].high
        total: list[int] = []
        for bit in reversed(range(max((factor.bit_length() for factor in bits.values()), default=0))):
            if 2 * len(total) > most + 1:
                yield self.add(target, *total)
                total = [target]
            total *= 2
            for register in (register for register, factor in bits.items() if factor >> bit & 1):
                if len(total) > most:
                    yield self.add(target, *total)
                    total = [target]
                total.append(register)
        yield self.add(target, *total, constant=constant)

    def _needed(self, items: Sequence[Item]) -> int:
        """The registers that the loops among the items would take."""
        needs = [0]
        for item in (item for item in items if isinstance(item, Control)):
            own = 1 + self._branches(item) + len(_moved_by(item)) if item.op.name == "loop" else 0
            needs += [own + self._needed(body) for body in item.bodies]
        return max(needs)

    def _branches(self, loop: Control) -> bool:
        return _height([loop]) > self._machine.limits.loop_depth or ends_early(loop.op)

    def _too_deep(self, loop: Control) -> InputError:
        problem = "loops nest too deeply for the machine's registers"
        return loop.op.at.error(problem, "merge two of them") if loop.op.at else InputError(problem)


def _counters(terms: Terms) -> Sum:
    return frozenset((atom.name, factor) for atom, factor in terms if atom.kind == "counter")


def _moved_by(loop: Control) -> list[Sum]:
    """The sums in it that have its counter, and none of an inner loop."""
    items = list(each_item(loop.bodies[0]))
    inner = {item.op.attributes.get("counter") for item in items if isinstance(item, Control)}
    sums = (
        _counters(shift.terms) for op in items if isinstance(op, MachineOp) for shift in op.shifts.values()
    )
    name = loop.op.attributes["counter"]
    return [each for each in dict.fromkeys(sums) if name in dict(each) and inner.isdisjoint(dict(each))]


def _height(items: Sequence[Item]) -> int:
    controls = (item for item in items if isinstance(item, Control))
    return max(
        ((item.op.name == "loop") + _height(body) for item in controls for body in item.bodies), default=0
    )
