"""The names of a compiled program: memories, segments, registers and the layers' tensors."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from tilewright.debugger.target import UsageError, Variable, Write, unknown
from tilewright.debugger.views import as_bytes
from tilewright.golden.machine.core_run import CoreRun
from tilewright.golden.machine.run import GoldenRun
from tilewright.isa.asm.symbols import SEGMENT_NAMES
from tilewright.isa.binary.program import Kernel, Program, TensorInfo
from tilewright.isa.binary.state import initial_block
from tilewright.isa.dtypes import DTYPES, Array, item_bytes
from tilewright.isa.execution import Job, Outcome, Retired
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Type
from tilewright.runtime.steps import KernelRun, first_tensors
from tilewright.runtime.tensors import byte_size, labels
from tilewright.verification.compare.probes import outputs_by_storage, probed_write


class MachineMemory:
    """`tensors` has the inputs and finished steps' results. A kernel's state stays until the next starts."""

    def __init__(self, machine: Machine, program: Program, inputs: Sequence[Array]) -> None:
        self._machine, self._probed_outputs = machine, outputs_by_storage(program)
        self.tensors = first_tensors(program, inputs, initial_block(program))
        self.run: GoldenRun | None = None
        self._kernel: KernelRun | None = None
        #: The bytes of tensors as instructions computed them, and which of them are there.
        self._probed: dict[str, tuple[Array, Array]] = {}
        ports = [*program.inputs, *program.outputs]
        outputs = [output for layer in program.layers for output in layer.outputs]
        #: Each name that users know, with its tensor and the name of its storage.
        self._public = {label: (t, t.name) for label, t in zip(labels(ports), ports, strict=True)}
        taken = {(t.label or t.name, t.name) for t in ports}
        for output in outputs:
            label = (output.tensor.label or output.tensor.name).removeprefix("%")
            if (label, output.storage) not in taken:
                taken.add((label, output.storage))
                label = f"{label}#{output.source_index}" if label in self._public else label
                self._public[label] = output.tensor, output.storage
        self._named = {
            tensor.name: (tensor, tensor.name)
            for step in program.steps
            for item in (*step.inputs, *step.outputs)
            for tensor in [item if isinstance(item, TensorInfo) else item.tensor]
        } | self._public

    def start(self, kernel: Kernel, job: Job, run: GoldenRun) -> None:
        self.run, self._kernel = run, KernelRun(kernel, job, Outcome(run.core.external, {}))

    def registers(self, core: int | None = None) -> tuple[int, ...]:
        count, run = self._machine.limits.scalar_registers, self._core_run(core)
        return run.sequencer.state[1 : 1 + count] if run else (0,) * count

    def _core_run(self, core: int | None) -> CoreRun | None:
        """By default the one whose turn it is. None if it has not started."""
        if self.run is None:
            return None
        return self.run.current if core is None else self.run.cores.get(core)

    def loops(self) -> list[tuple[int, ...]]:
        """The start, the end and the iterations left of each, outermost first."""
        state = (
            self.run.current.sequencer.state[1 + self._machine.limits.scalar_registers :] if self.run else ()
        )
        return [state[first : first + 3] for first in range(0, len(state), 3)]

    def segment(self, number: int) -> Array:
        if self._kernel is None or number >= len(self._kernel.job.segments):
            raise UsageError(f"there is no segment {number} here", "`names` lists those of this kernel")
        segment = self._kernel.job.segments[number]
        return self._kernel.outcome.memory[segment.base : segment.base + segment.length]

    def segment_base(self, number: int) -> int:
        assert self._kernel is not None
        return self._kernel.job.segments[number].base

    def probe(self, retired: Retired) -> Iterator[Write]:
        """Notes what an instruction computed of a layer's tensor."""
        assert self._kernel is not None
        if write := probed_write(self._kernel, retired, self._probed_outputs):
            if write.storage not in self._probed:
                size = byte_size(self._probed_outputs[write.storage].tensor)
                self._probed[write.storage] = np.zeros(size, np.uint8), np.zeros(size, bool)
            (data, seen), new = self._probed[write.storage], retired.data[write.positions]
            old, old_known = data[write.offsets], seen[write.offsets]
            data[write.offsets], seen[write.offsets] = new, True
            yield Write(f"tensor {write.storage}", write.offsets, old, new, old_known)

    def find(self, name: str) -> Variable:
        word = name.lower()
        for known in (name, name.removeprefix("%")):
            if known in self._named and not (known == "sram" == name):
                return self.tensor(name, *self._named[known])
        if variable := self._in_core(word):
            return variable
        if word in SEGMENT_NAMES or re.fullmatch(r"segment[0-9]{1,4}", word):
            number = SEGMENT_NAMES[word] if word in SEGMENT_NAMES else int(word.removeprefix("segment"))
            if not (data := self.segment(number)).size:
                raise UsageError(f"{word} is empty in this kernel", "`names` lists what there is")
            return _bytes(word, data, f"segment{number}")
        raise unknown("name", name, [*self._public, "sram", "r1", *self._segments()])

    def _in_core(self, word: str) -> Variable | None:
        if not (match := re.fullmatch(r"(?:core([0-9]{1,4})\.)?(?:sram|r([0-9]{1,4}))", word)):
            return None
        core = int(match[1]) if match[1] else self.run.current.number if self.run else 0
        if core >= (cores := self._machine.arch.cores):
            raise UsageError(f"there is no core {core}", f"the last is core {cores - 1}")
        if match[2] is None:
            run = self._core_run(core)
            sram = run.core.sram if run else np.zeros(self._machine.arch.sram_bytes, np.uint8)
            return _bytes(word, sram, of_core(core, "sram"))
        number, values = int(match[2]), self.registers(core)
        return register(core, number, values[number]) if number < len(values) else None

    def tensor(self, name: str, tensor: TensorInfo, storage: str) -> Variable:
        """From the kernel's memory if it lies there, else as a step left it, else as it was computed."""
        kind, size = Type(tensor.shape, tensor.dtype), byte_size(tensor)
        memory, base, known, origin = f"tensor {storage}", 0, None, ""
        bindings = (*self._kernel.kernel.inputs, *self._kernel.kernel.outputs) if self._kernel else ()
        if binding := next((b for b in bindings if b.tensor.name == storage), None):
            memory, base = f"segment{binding.segment}", binding.offset
            data, origin = self.segment(binding.segment)[base : base + size], f"{memory}+{base}"
        elif storage in self.tensors:
            data = as_bytes(self.tensors[storage])
        elif storage in self._probed:
            data, seen = self._probed[storage]
            known = seen[:: item_bytes(tensor.dtype)]
        else:
            data, known, origin = np.zeros(size, np.uint8), np.zeros(kind.elements, bool), "not yet computed"
        if data.size != size:
            raise UsageError(f"{name} has {data.size:,} bytes, not {size:,}", "compile the program again")
        array = data.view(DTYPES[tensor.dtype]).reshape(tensor.shape)
        return Variable(
            name, kind, array, memory, base, None if known is None else known.reshape(array.shape), origin
        )

    def label(self, tensor: TensorInfo) -> str:
        return next((name for name, (_, kept) in self._public.items() if kept == tensor.name), tensor.name)

    def variables(self) -> Iterator[Variable]:
        """The tensors that have been begun, and then the memories."""
        for name, (tensor, storage) in self._public.items():
            variable = self.tensor(name, tensor, storage)
            if variable.known is None or variable.known.any():
                yield variable
        yield from map(self.find, ["sram", *self._segments()])
        if self.run and len(self.run.cores) > 1:
            yield from (self.find(f"core{core}.sram") for core in sorted(self.run.cores))

    def _segments(self) -> list[str]:
        names = {number: name for name, number in SEGMENT_NAMES.items() if name not in self._named}
        segments = self._kernel.job.segments if self._kernel else ()
        return [names.get(n, f"segment{n}") for n, segment in enumerate(segments) if segment.length]


def of_core(core: int, memory: str) -> str:
    return f"core{core}.{memory}" if core else memory


def register(core: int, number: int, value: int) -> Variable:
    name = of_core(core, f"r{number}")
    return Variable(name, Type((), "i32"), np.array(value, np.int32), name)


def _bytes(name: str, data: Array, memory: str) -> Variable:
    return Variable(name, Type(data.shape, "u8", "segment"), data, memory)
