"""Ordered statements to instructions: syncs around bodies, loop counters, patches and labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tilewright.isa.binary.encoding import Instruction, Patch, extract
from tilewright.isa.machine import Machine
from tilewright.isa.spec.expression import INT32, evaluate
from tilewright.verification.fuzz.programs.cores import ENTRY
from tilewright.verification.fuzz.programs.events import Events, Ordered
from tilewright.verification.fuzz.programs.fields import roles_of
from tilewright.verification.fuzz.programs.sketch import Loop, Op, Skip, Statement, with_action


@dataclass
class Line:
    """An instruction whose fields may still change. Its patches will add `added` to them."""

    name: str
    fields: dict[str, int]
    wait: frozenset[str] = frozenset()
    signal: frozenset[str] = frozenset()
    patches: tuple[Patch, ...] = ()
    added: dict[str, int] = field(default_factory=dict)

    def instruction(self, machine: Machine) -> Instruction:
        specs = machine.instructions[self.name].fields
        written = {
            name: extract(specs[name], self.fields[name] - added << specs[name].at)
            for name, added in self.added.items()
        }
        return Instruction(self.name, self.fields | written, self.wait, self.signal, self.patches)


class _Emitter:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.lines: list[Line] = []
        self.pc = 0
        self._values: dict[int, int] = {}
        self._counters: list[int] = []
        self._add = next(
            spec.name
            for spec in machine.instructions.values()
            if spec.action == "scalar" and spec.lane_text.strip() == "a + imm"
        )

    def core(self, block: Sequence[Ordered]) -> None:
        self._values = dict.fromkeys(range(self._machine.limits.scalar_registers), 0)
        self._block(block)

    def _block(self, block: Sequence[Ordered]) -> None:
        for ordered in block:
            statement = ordered.statement
            if isinstance(statement, Op):
                self._op(statement, *ordered.events.values())
                continue
            self._syncs(ordered.events, "wait")
            if isinstance(statement, Skip):
                self._skip(statement, ordered)
            else:
                self._loop(statement, ordered)
            self._forget(statement)
            self._syncs(ordered.events, "signal")

    def _skip(self, skip: Skip, ordered: Ordered) -> None:
        head = self._op(skip.head)
        self._block(ordered.body)
        head.fields["target"] = self.pc

    def _loop(self, loop: Loop, ordered: Ordered) -> None:
        if loop.counter:
            self._op(Op(self._add, {"rd": loop.counter, "ra": 0, "imm": 0}))
        head = None if loop.closing else self._op(loop.head)
        top = self.pc
        self._forget(loop)
        self._counters.append(loop.counter)
        self._block(ordered.body)
        self._syncs(ordered.again, "wait")
        self._counters.pop()
        if loop.counter:
            self._op(Op(self._add, {"rd": loop.counter, "ra": loop.counter, "imm": loop.step}))
        if head:
            head.fields["end"] = self.pc
        elif loop.closing:
            condition = self._machine.enums["condition"][loop.closing]
            fields = {"condition": condition, "ra": loop.counter, "imm": loop.span + loop.step, "target": top}
            self._op(Op(with_action(self._machine, "branch").name, fields))

    def _syncs(self, events: Mapping[str, Events], side: str) -> None:
        for unit, part in events.items():
            if units := frozenset(getattr(part, side)):
                line = self._op(Op(with_action(self._machine, "sync", unit).name, {}))
                setattr(line, side, units)

    def _op(self, op: Op, events: Events | None = None) -> Line:
        spec, roles = self._machine.instructions[op.name], roles_of(self._machine, op.name)
        line = Line(op.name, dict(op.fields))
        if events:
            line.wait, line.signal = frozenset(events.wait), frozenset(events.signal)
        certain = True
        # Assembly keeps the patches of one field together.
        for name, register in sorted(op.patches):
            if register in self._values:
                line.added[name] = line.added.get(name, 0) + self._values[register]
            elif name in roles.free or (name in roles.bases and register in self._counters):
                certain = False
            else:
                continue
            line.patches += (Patch(register, spec.fields[name].at, spec.fields[name].bits),)
        if spec.action in ("scalar", "fetch") and (target := op.fields["rd"]):
            if spec.lane and certain and op.fields["ra"] in self._values:
                value = evaluate(spec.lane, {**op.fields, "a": self._values[op.fields["ra"]]})
                self._values[target] = (value - INT32[0]) % (1 << 32) + INT32[0]
            else:
                self._values.pop(target, None)
        self.lines.append(line)
        self.pc += spec.words + len(line.patches)
        return line

    def _forget(self, statement: Statement) -> None:
        for register in filter(None, _written(statement)):
            self._values.pop(register, None)


def _written(statement: Statement) -> Iterator[int]:
    if isinstance(statement, Op):
        yield statement.fields.get("rd", 0)
        return
    yield statement.counter if isinstance(statement, Loop) else 0
    for inner in statement.body:
        yield from _written(inner)


def emit(machine: Machine, cores: Mapping[int, Sequence[Ordered]]) -> list[Line]:
    emitter, entries = _Emitter(machine), {}
    for core, block in cores.items():
        entries[core] = emitter.pc
        emitter.core(block)
    for line in emitter.lines:
        if line.fields.get("target") == ENTRY:
            line.fields["target"] = entries[line.fields["core"]]
    return emitter.lines
