"""The sequencer's registers: loop counters, and the arithmetic of run-time scalars."""

from collections.abc import Iterator
from dataclasses import dataclass

from tilewright.compiler.machine.ir import MachineOp, Span
from tilewright.isa.binary import encoding
from tilewright.isa.binary.program import Origin
from tilewright.isa.errors import InputError
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.pto.ir import Function, Op
from tilewright.isa.pto.scalars import wrap
from tilewright.isa.spec.expression import evaluate

SCALAR_REGISTER, _FETCHED = 1, 2


@dataclass(frozen=True)
class LoopRegisters:
    """A loop around more levels than the hardware has counts `left` down and branches."""

    counter: int
    left: int | None


class Registers:
    def __init__(self, function: Function, machine: Machine) -> None:
        self._machine = machine
        self.loops: dict[str, LoopRegisters] = {}
        heights, free = loop_heights(function), [_FETCHED + 1]
        for op in function.ops:
            if op.name == "loop":
                name, counter = op.attributes["counter"], free[-1]
                branches = heights[name] > machine.limits.loop_depth
                self.loops[name] = LoopRegisters(counter, counter + 1 if branches else None)
                free.append(counter + 1 + branches)
                if free[-1] > machine.limits.scalar_registers:
                    problem, hint = "loops nest too deeply for the machine's registers", "merge two of them"
                    raise op.at.error(problem, hint) if op.at else InputError(problem)
            elif op.name == "end_loop":
                free.pop()

    def spec(self, action: str, unit: str = "sequencer") -> InstructionSpec:
        for spec in self._machine.instructions.values():
            adds = action != "scalar" or (spec.lane and evaluate(spec.lane, {"a": 1000, "imm": 234}) == 1234)
            if (spec.action, spec.unit) == (action, unit) and adds:
                return spec
        raise InputError(
            f"this program needs a {action} instruction of the {unit}, which the specification lacks"
        )

    def op(self, action: str, origin: Origin, *patches: tuple[str, int], **fields: int) -> MachineOp:
        spec = self.spec(action)
        return MachineOp(spec, encoding.with_defaults(spec, fields), origin, 0, patches)

    def add(self, origin: Origin, target: int, *sources: int, constant: int = 0) -> MachineOp:
        first, *others = sources or (0,)
        return self.op(
            "scalar", origin, *(("imm", other) for other in others), rd=target, ra=first, imm=wrap(constant)
        )

    def work_out(self, op: Op, address: int | None, stage: int) -> Iterator[MachineOp]:
        """Leaves the scalar times `scale` in `SCALAR_REGISTER`. `address` is that of the operand `at`."""
        moving, scale, origin = op.attributes["moving"], op.attributes["scale"], Origin(op.layer)
        factors = {self.loops[counter].counter: wrap(factor * scale) for counter, factor in moving.steps}
        if address is not None:
            factors[_FETCHED] = scale
            yield MachineOp(
                self.spec("sync", "vector"),
                {},
                origin,
                stage,
                spans=(Span(None, address, address + 4, False),),
            )
            yield self.op("fetch", origin, rd=_FETCHED, sram=address)
        # The sequencer only adds, so this doubles its way through the factors' bits. A negative one has 32.
        bits = {register: factor % (1 << 32) for register, factor in factors.items()}
        most = self._machine.header["patches"].high
        total: list[int] = []
        for bit in reversed(range(max((factor.bit_length() for factor in bits.values()), default=0))):
            if 2 * len(total) > most + 1:
                yield self.add(origin, SCALAR_REGISTER, *total)
                total = [SCALAR_REGISTER]
            total *= 2
            for register in (register for register, factor in bits.items() if factor >> bit & 1):
                if len(total) > most:
                    yield self.add(origin, SCALAR_REGISTER, *total)
                    total = [SCALAR_REGISTER]
                total.append(register)
        yield self.add(origin, SCALAR_REGISTER, *total, constant=moving.constant * scale)


def loop_heights(function: Function) -> dict[str, int]:
    """The levels of each loop and those within it, by its counter."""
    heights: dict[str, int] = {}
    around: list[str] = []
    for op in function.ops:
        if op.name == "loop":
            around.append(op.attributes["counter"])
            for depth, name in enumerate(reversed(around), 1):
                heights[name] = max(heights.get(name, 0), depth)
        elif op.name == "end_loop":
            around.pop()
    return heights
