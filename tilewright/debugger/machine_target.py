"""A compiled program on the golden model, with its host steps."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.debugger.machine_code import MachineCode
from tilewright.debugger.machine_memory import MachineMemory, of_core, register
from tilewright.debugger.machine_operands import read_fields, read_operands
from tilewright.debugger.target import Definition, Event, Place, Target, UsageError, Variable, Write
from tilewright.golden.machine.races import RaceError
from tilewright.golden.machine.run import GoldenRun
from tilewright.golden.machine.sequencer import Issued, MachineFault
from tilewright.isa.binary import encoding
from tilewright.isa.binary.program import HostStep, Kernel, Program
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Outcome, Retired
from tilewright.isa.machine import Machine
from tilewright.runtime.accounting import account
from tilewright.runtime.layout import lay_out, look_up, read_outputs
from tilewright.runtime.steps import KernelRun, check_machine, run_on_host
from tilewright.runtime.tensors import labels


class MachineTarget(Target):
    """A step dispatches one instruction, and runs every queued one that then has its tokens."""

    def __init__(self, machine: Machine, program: Program, inputs: Sequence[Array]) -> None:
        check_machine(machine, program)
        self._machine, self._program, self._code = machine, program, MachineCode(machine, program)
        self.memory = MachineMemory(machine, program, inputs)
        self._step = 0
        #: Each core's, as they were before its instruction at hand.
        self._registers: dict[int, tuple[int, ...]] = {}
        self._issued: Issued | None = None
        #: How many loops were around each pc when it was last issued.
        self._depths: dict[int, int] = {}
        self._places = self._follow()
        self.advance()

    def advance(self) -> None:
        place = next(self._places, None)
        self.place = self.place if self.fault else place

    def _follow(self) -> Iterator[Place]:
        for number, step in enumerate(self._program.steps):
            self._step, self._issued = number, None
            self.place = self._code.place(number, None if isinstance(step, HostStep) else 0)
            try:
                if isinstance(step, HostStep):
                    yield self.place
                    self._run_on_host(step)
                else:
                    yield from self._follow_kernel(step)
            except InputError as error:
                self.fault = str(error)
            if self.fault:
                return

    def _run_on_host(self, step: HostStep) -> None:
        self.memory.tensors |= run_on_host(step, self.memory.tensors)
        if self.observer:
            results = [self.memory.tensor(self.memory.label(t), t, t.name) for t in step.outputs]
            self.observer(Event(self._code.place(self._step, None), tuple(map(Definition, results))))

    def _follow_kernel(self, kernel: Kernel) -> Iterator[Place]:
        job = lay_out(self._machine, kernel, self.memory.tensors)
        run = GoldenRun(self._machine, job, keep_trace=False)
        self.memory.start(kernel, job, run)
        self._depths, run.on_retire = {}, self._retired
        try:
            for issued in run.steps():
                self._issued, self._depths[issued.pc] = issued, len(self.memory.loops())
                self._registers[issued.core] = self.memory.registers()
                yield self._place(issued.pc)
        except RaceError as error:
            assert run.racing is not None
            self.fault, self._issued, self.place = str(error), run.racing, self._place(run.racing.pc)
        except MachineFault as fault:
            run.current = run.cores[fault.core]
            outcome = Outcome(run.core.external, {}, fault.name, fault.pc, fault_core=fault.core)
            ended = KernelRun(kernel, job, outcome)
            self.fault = str(account(self._machine, self._program, [ended], {}, "golden").fault)
            # A fault in fetching comes before its instruction is issued, with the registers as they are now.
            waiting = [
                queue[0][0] for queue in run.current.queues.values() if queue and fault.name == "deadlock"
            ]
            self._issued, self.place = next(iter(waiting), None), self._place(fault.pc)
        else:
            run.current = run.cores[0]
            self.memory.tensors |= read_outputs(kernel, job, run.core.external)

    def _place(self, pc: int) -> Place:
        run, depth = self.memory.run, self._depths.get(pc, len(self.memory.loops()))
        core = run.current.number if run and len(run.spawned) > 1 else None
        return self._code.place(self._step, pc, depth, core)

    def _retired(self, issued: Issued, old: Array, new: Array) -> None:
        writes, results = [], []
        if new.size:
            place = issued.places["d"]
            addresses, memory, base = place.addresses(), of_core(issued.core, "sram"), 0
            if place.space == "external":
                number = issued.instruction.fields["segment"]
                memory, base = f"segment{number}", self.memory.segment_base(number)
            writes.append(Write(memory, addresses - base, old, new))
            writes += self.memory.probe(Retired(issued.pc, addresses, new))
        elif issued.spec.action in ("scalar", "fetch") and (number := issued.instruction.fields["rd"]):
            states = self.memory.registers(), self._registers[issued.core]
            results.append(Definition(*(register(issued.core, number, r[number]) for r in states)))
        if self.observer:
            self.observer(Event(self._place(issued.pc), tuple(results), tuple(writes)))

    def queues(self) -> dict[str, list[Place]]:
        queues = self.memory.run.current.queues if self.memory.run else {}
        return {unit: [self._place(issued.pc) for issued, _ in queue] for unit, queue in queues.items()}

    def tokens(self) -> dict[tuple[str, str], int]:
        if (run := self.memory.run) is None:
            return {}
        between = {
            (f"core {producer}", f"core {consumer}"): given
            for (producer, consumer), given in run.peer_tokens.items()
        }
        tokens = run.current.tokens | between
        return {pair: len(given) for pair, given in tokens.items() if given}

    def condition(self, words: str) -> tuple[str, Callable[[Place], bool]]:
        return self._code.condition(words, self._step)

    def find(self, name: str) -> Variable:
        return self.memory.find(name)

    def names(self) -> list[str]:
        return [variable.name for variable in self.memory.variables()]

    def operands(self) -> tuple[dict[str, Any], dict[str, Variable]]:
        step = self._program.steps[self._step]
        if isinstance(step, HostStep):
            given = [self.memory.tensor(self.memory.label(t), t, t.name) for t in step.inputs]
            return {}, {f"x{index}": variable for index, variable in enumerate(given)}
        assert self.place is not None and self.place.pc is not None
        try:
            instruction = (
                self._issued.instruction
                if self._issued
                else encoding.decode(self._machine, step.code, self.place.pc, self.memory.registers())
            )
        except encoding.EncodingError as error:
            raise UsageError(f"there is no instruction here: {error}", "`list` shows the code") from None
        return read_fields(self._machine, instruction), read_operands(self._machine, instruction, self.memory)

    def frames(self) -> list[str]:
        if self.place is None:
            return []
        frames = [f"step {self._step}, of steps 0 to {len(self._program.steps) - 1}"]
        if self.place.layer is not None:
            frames.append(self._code.layer_text(self.place.layer))
        loops = self.memory.loops() if self.place.pc is not None else []
        return frames + [
            f"loop from pc {start} to {end}, iterations left: {left}" for start, end, left in loops
        ]

    def listing(self, around: int | None) -> list[str]:
        return self._code.listing(self._step, self.place.pc if self.place else None, around)

    def intermediates(self) -> tuple[dict[str, Array], int]:
        arrays = {}
        for variable in self.memory.variables():
            arrays[variable.name] = variable.array
            if variable.known is not None and not variable.known.all():
                arrays[f"{variable.name}:known"] = variable.known
        return arrays | {"registers": np.array(self.memory.registers(), np.int32)}, 0

    def outputs(self) -> dict[str, Array]:
        wanted = self._program.outputs
        return {name: look_up(self.memory.tensors, t) for name, t in zip(labels(wanted), wanted, strict=True)}
