"""Compares every layer's tensor in the golden model with the oracle's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tilewright.isa.binary.program import LayerOutput, Program
from tilewright.isa.dtypes import DTYPES, Array, item_bytes
from tilewright.isa.execution import unit_of
from tilewright.isa.machine import Machine
from tilewright.report import Accuracy, Mismatch, OutputAccuracy
from tilewright.runtime.steps import Execution, KernelRun
from tilewright.runtime.tensors import byte_size
from tilewright.verification.compare.places import at_element, at_instruction, at_layer
from tilewright.verification.compare.probes import (
    in_program_order,
    outputs_by_storage,
    probed_write,
    stored_writes,
)

ORACLE = "LiteRT"


@dataclass(frozen=True)
class _Copy:
    """A tensor's bytes as one source saw them. `seen` marks those that it did see."""

    data: Array
    seen: Array
    probed: bool


@dataclass(frozen=True)
class Comparison:
    """How many tensors agree with an oracle. One that is not exact also gives errors, by layer index."""

    tensors: int
    mismatch: Mismatch | None
    layers: Mapping[int, Accuracy] = field(default_factory=dict)
    outputs: tuple[OutputAccuracy, ...] = ()


class LayerTensors:
    """The layers' tensors as a golden run wrote them. `outputs` has each with its layer's index."""

    def __init__(self, machine: Machine, program: Program, golden: Execution) -> None:
        self._machine, self._program, self._golden = machine, program, golden
        self._known = outputs_by_storage(program)
        self._probed = _rebuild(golden.runs, self._known)
        self.outputs = [(at, output) for at, layer in enumerate(program.layers) for output in layer.outputs]

    def first_flaw(self) -> Mismatch | None:
        """A tensor that was not seen whole, or that was stored otherwise than it was computed."""
        for index, output in self.outputs:
            if mismatch := self.compare(output, self.array(output)):
                return at_layer(mismatch, self._program, index)
        return None

    def array(self, output: LayerOutput) -> Array:
        tensor = output.tensor
        data = np.zeros(byte_size(tensor), np.uint8)
        for copy in reversed(list(self._copies(output.storage))):
            if copy.data.size == data.size:
                np.copyto(data, copy.data, where=copy.seen)
        return data.view(DTYPES[tensor.dtype]).reshape(tensor.shape)

    def compare(self, output: LayerOutput, expected: Array) -> Mismatch | None:
        """Bit for bit."""
        tensor = output.tensor
        dtype, size = DTYPES[tensor.dtype], byte_size(tensor)
        if (expected.dtype, expected.shape) != (dtype, tensor.shape):
            return _mismatch(f"the tensor is {dtype} {tensor.shape}, not {expected.dtype} {expected.shape}")
        expected_bytes = np.frombuffer(expected.tobytes(), np.uint8)
        seen = np.zeros(size, bool)
        for copy in self._copies(output.storage):
            if copy.data.size != size:
                return _mismatch(f"the tensor has {copy.data.size} bytes, not {size}")
            seen |= copy.seen
            (wrong,) = np.nonzero((copy.data != expected_bytes) & copy.seen)
            if wrong.size:
                element = int(wrong[0]) // dtype.itemsize
                count = np.unique(wrong // dtype.itemsize).size
                mismatch = replace(
                    at_element(_mismatch(f"{count} of {expected.size} elements differ"), tensor, element),
                    expected=expected.reshape(-1)[element].item(),
                    actual=copy.data.view(dtype)[element].item(),
                )
                return self._at_byte_writer(mismatch, output.storage, int(wrong[0]), copy.probed)
        if not seen.all():
            unseen = np.unique(np.nonzero(~seen)[0] // dtype.itemsize)
            problem = f"no instruction was seen to write {unseen.size} of {expected.size} elements"
            return at_element(_mismatch(problem), tensor, int(unseen[0]))
        return None

    def at_writer(self, mismatch: Mismatch, output: LayerOutput, element: int) -> Mismatch:
        offset = element * item_bytes(output.tensor.dtype)
        return self._at_byte_writer(mismatch, output.storage, offset, output.storage in self._probed)

    def _copies(self, storage: str) -> Iterator[_Copy]:
        """A result is checked both where it was computed and where it was stored."""
        if storage in self._probed:
            yield self._probed[storage]
        if storage in self._golden.tensors:
            data = np.frombuffer(self._golden.tensors[storage].tobytes(), np.uint8)
            yield _Copy(data, np.ones(data.size, bool), False)

    def _at_byte_writer(self, mismatch: Mismatch, storage: str, offset: int, probed: bool) -> Mismatch:
        """Names the last instruction that wrote the byte; there is none if the host did."""
        known = {storage: self._known[storage]}
        for number, run in reversed(list(enumerate(self._golden.runs))):
            for unit, retired in reversed(in_program_order(run)):
                if probed:
                    writes = [probed_write(run, retired, known)]
                else:
                    writes = list(stored_writes(run, retired)) if unit_of(unit) == "store" else []
                if any(write and write.storage == storage and offset in write.offsets for write in writes):
                    return replace(
                        at_instruction(mismatch, self._machine, run.kernel, retired.pc), kernel=number
                    )
        return mismatch


def compare_layers(
    machine: Machine, program: Program, golden: Execution, reference: Mapping[int, Array]
) -> tuple[int, Mismatch | None]:
    """How many tensors agree before the first that does not, and what is wrong with that one."""
    tensors = LayerTensors(machine, program, golden)
    for agreed, (index, output) in enumerate(tensors.outputs):
        if output.source_index in reference:
            mismatch = tensors.compare(output, np.asarray(reference[output.source_index]))
        else:
            mismatch = _mismatch(f"the oracle has no value for tensor {output.source_index}")
        if mismatch:
            return agreed, at_layer(mismatch, program, index)
    if not tensors.outputs and program.layers:
        return 0, _mismatch("no layer has a tensor to compare")
    return len(tensors.outputs), None


def _mismatch(problem: str) -> Mismatch:
    return Mismatch(ORACLE, "golden model", problem)


def _rebuild(runs: Sequence[KernelRun], known: Mapping[str, LayerOutput]) -> dict[str, _Copy]:
    copies: dict[str, _Copy] = {}
    for run in runs:
        for _, retired in in_program_order(run):
            if write := probed_write(run, retired, known):
                if write.storage not in copies:
                    size = byte_size(known[write.storage].tensor)
                    copies[write.storage] = _Copy(np.zeros(size, np.uint8), np.zeros(size, bool), True)
                copies[write.storage].data[write.offsets] = retired.data[write.positions]
                copies[write.storage].seen[write.offsets] = True
    return copies
