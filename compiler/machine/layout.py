"""Lays a kernel's instructions out as code, with its loops, branches and fences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby

from tilewright.compiler.machine.dependences import find_dependences, hold_loads_to_their_stage
from tilewright.compiler.machine.events import place_events
from tilewright.compiler.machine.ir import MachineOp, Marker
from tilewright.compiler.machine.registers import SCALAR_REGISTER, Registers
from tilewright.compiler.machine.schedule import program_order
from tilewright.compiler.options import Options
from tilewright.isa.binary import encoding
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.binary.program import Origin
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.isa.spec.expression import INT32

_SEQUENCER = "sequencer"


@dataclass
class _Label:
    pc: int = 0


def assemble_kernel(
    cores: Mapping[int, Sequence[MachineOp | Marker]],
    registers: Registers,
    machine: Machine,
    options: Options,
) -> tuple[bytes, Mapping[int, Origin], Mapping[int, str]]:
    """The code, each instruction's origin, and what each of its illegal words stands for."""
    code = _Code(registers, machine)
    entries = {core: _Label() for core in sorted(cores)}
    for core in filter(None, entries):
        code.spawn(core, entries[core], Origin(cores[core][0].origin.layer))
    for core, entry in entries.items():
        code.program(cores[core], entry, options)
    return code.finish()


class _Code:
    def __init__(self, registers: Registers, machine: Machine) -> None:
        self._registers, self._machine = registers, machine
        self._units: list[str] = []
        self._pc = 0
        self._emitted: list[tuple[Instruction, Mapping[str, _Label]]] = []
        self._origins: dict[int, Origin] = {}
        self._open: list[tuple[Marker, _Label, _Label]] = []
        self._traps: dict[str, _Label] = {}
        self._unfenced: dict[str, Origin] = {}

    def spawn(self, core: int, entry: _Label, origin: Origin) -> None:
        self._emit(
            self._registers.op("spawn", origin, core=core, target=0).instruction(), origin, target=entry
        )

    def program(self, items: Sequence[MachineOp | Marker], entry: _Label, options: Options) -> None:
        """All that one core runs."""
        self._units = sorted({item.spec.unit for item in items if isinstance(item, MachineOp)} - {_SEQUENCER})
        entry.pc, self._unfenced = self._pc, {}
        # A check only leaves the code, so the instructions on both sides of it may overlap.
        for is_boundary, group in groupby(
            items, lambda item: isinstance(item, Marker) and item.op.name != "check"
        ):
            if is_boundary:
                self.fence()
                for marker in group:
                    assert isinstance(marker, Marker)
                    self.control(marker)
            else:
                self.run(list(group), options)
        self._emit(Instruction(self._machine.halt.name), None)

    def run(self, items: Sequence[MachineOp | Marker], options: Options) -> None:
        """Instructions with no loop or choice among them. Their waits and signals pair up within the run."""
        ops = [item for item in items if isinstance(item, MachineOp)]
        needs = find_dependences(ops, self._machine)
        if not options.prefetch:
            needs = hold_loads_to_their_stage(ops, needs)
        instructions = place_events(ops, needs, prune=options.wait_pruning)
        if any(op.spec.unit == _SEQUENCER for op in ops):
            # Registers tie these to their order.
            positions = count()
            for item in items:
                if isinstance(item, Marker):
                    self.control(item)
                else:
                    self._emit(instructions[next(positions)], item.origin)
        else:
            for position in program_order(ops, needs, self._machine):
                self._emit(instructions[position], ops[position].origin)
        self._unfenced = {op.spec.unit: op.origin for op in ops if op.spec.unit != _SEQUENCER}

    def fence(self) -> None:
        """Every unit waits for all that the run before did. The sequencer does not, so it can run ahead."""
        busy, self._unfenced = self._unfenced, {}
        for unit, origin in busy.items():
            others = frozenset(self._units) - {unit}
            self._emit(Instruction(self._registers.spec("sync", unit).name, signal=others), origin)
        for unit in self._units:
            if others := frozenset(busy) - {unit}:
                self._emit(
                    Instruction(self._registers.spec("sync", unit).name, wait=others), busy[min(others)]
                )

    def control(self, marker: Marker) -> None:
        given, origin = marker.op.attributes, marker.origin
        counted = replace(origin, macs=given.get("macs"))
        match marker.op.name:
            case "loop":
                self._open_loop(marker)
            case "end_loop":
                self._close_loop(*self._open.pop(), counted)
            case "if":
                self._open.append((marker, otherwise := _Label(), _Label()))
                self._branch("eq", SCALAR_REGISTER, 0, otherwise, origin)
            case "else":
                opening, otherwise, end = self._open.pop()
                self._branch("eq", 0, 0, end, counted)
                otherwise.pc = self._pc
                self._open.append((opening, end, end))
            case "end_if":
                if counted.macs:
                    self._emit(self._registers.add(origin, SCALAR_REGISTER).instruction(), counted)
                self._open.pop()[1].pc = self._pc
            case "check":
                trap = self._traps.setdefault(given["message"], _Label())
                if given["low"] > INT32[0]:
                    self._branch("lt", SCALAR_REGISTER, given["low"], trap, origin)
                if given["high"] < INT32[1]:
                    self._branch("ge", SCALAR_REGISTER, given["high"] + 1, trap, origin)

    def _open_loop(self, marker: Marker) -> None:
        registers, origin, start, end = self._registers, marker.origin, _Label(), _Label()
        own = registers.loops[marker.op.attributes["counter"]]
        self._emit(registers.add(origin, own.counter).instruction(), origin)
        if own.left is None:
            loop = registers.op("loop", origin, ("count", SCALAR_REGISTER), count=0, end=0)
            self._emit(loop.instruction(), origin, end=end)
        else:
            self._emit(registers.add(origin, own.left, SCALAR_REGISTER).instruction(), origin)
            self._branch("eq", own.left, 0, end, origin)
        start.pc = self._pc
        self._open.append((marker, start, end))

    def _close_loop(self, marker: Marker, start: _Label, end: _Label, counted: Origin) -> None:
        registers, origin = self._registers, marker.origin
        own = registers.loops[marker.op.attributes["counter"]]
        self._emit(registers.add(origin, own.counter, own.counter, constant=1).instruction(), counted)
        if own.left is not None:
            self._emit(registers.add(origin, own.left, own.left, constant=-1).instruction(), origin)
            self._branch("ne", own.left, 0, start, origin)
        end.pc = self._pc

    def _branch(self, condition: str, register: int, value: int, target: _Label, origin: Origin) -> None:
        code = self._machine.enums["condition"][condition]
        branch = self._registers.op("branch", origin, condition=code, ra=register, imm=value, target=0)
        self._emit(branch.instruction(), origin, target=target)

    def _emit(self, instruction: Instruction, origin: Origin | None, **labels: _Label) -> None:
        self._emitted.append((instruction, labels))
        if origin:
            self._origins[self._pc] = origin
        self._pc += encoding.length(self._machine, instruction)

    def finish(self) -> tuple[bytes, Mapping[int, Origin], Mapping[int, str]]:
        machine = self._machine
        for pc, label in enumerate(self._traps.values(), self._pc):
            label.pc = pc
        instructions = (
            replace(one, fields={**one.fields, **{name: label.pc for name, label in labels.items()}})
            if labels
            else one
            for one, labels in self._emitted
        )
        unused = next(opcode for opcode in count() if opcode not in machine.by_opcode)
        illegal = encoding.pack(machine.header, {"opcode": unused}).to_bytes(WORD_BYTES, "little")
        code = encoding.encode_all(machine, list(instructions)) + illegal * len(self._traps)
        return code, self._origins, {label.pc: message for message, label in self._traps.items()}
