"""Compares every layer's tensor in the golden model with the oracle's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.isa.dtypes import DTYPES, Array, item_bytes
from tilewright.isa.machine import Machine
from tilewright.isa.program import LayerOutput, Program
from tilewright.report import Mismatch
from tilewright.runtime.steps import Execution, KernelRun
from tilewright.runtime.tensors import byte_size
from tilewright.verification.places import at_element, at_instruction, at_layer
from tilewright.verification.probes import in_program_order, outputs_by_storage, probed_write, stored_writes

ORACLE = "LiteRT"


@dataclass(frozen=True)
class _Copy:
    """A tensor's bytes as one source saw them. `seen` marks those that it did see."""

    data: Array
    seen: Array
    probed: bool


def compare_layers(
    machine: Machine, program: Program, golden: Execution, reference: Mapping[int, Array]
) -> tuple[int, Mismatch | None]:
    """How many tensors agree before the first that does not, and what is wrong with that one."""
    known = outputs_by_storage(program)
    probed = _rebuild(golden.runs, known)
    agreed = 0
    for index, layer in enumerate(program.layers):
        for output in layer.outputs:
            copies = list(_copies(output.storage, probed, golden.tensors))
            if mismatch := _compare_tensor(machine, golden, known, output, copies, reference):
                return agreed, at_layer(mismatch, program, index)
            agreed += 1
    if not agreed and program.layers:
        return 0, _mismatch("no layer has a tensor to compare")
    return agreed, None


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


def _copies(storage: str, probed: Mapping[str, _Copy], tensors: Mapping[str, Array]) -> Iterator[_Copy]:
    """A result is checked both where it was computed and where it was stored."""
    if storage in probed:
        yield probed[storage]
    if storage in tensors:
        data = np.frombuffer(tensors[storage].tobytes(), np.uint8)
        yield _Copy(data, np.ones(data.size, bool), False)


def _compare_tensor(
    machine: Machine,
    golden: Execution,
    known: Mapping[str, LayerOutput],
    output: LayerOutput,
    copies: Sequence[_Copy],
    reference: Mapping[int, Array],
) -> Mismatch | None:
    tensor = output.tensor
    dtype, size = DTYPES[tensor.dtype], byte_size(tensor)
    if output.source_index not in reference:
        return _mismatch(f"the oracle has no value for tensor {output.source_index}")
    expected = np.asarray(reference[output.source_index])
    if (expected.dtype, expected.shape) != (dtype, tensor.shape):
        return _mismatch(f"the tensor is {dtype} {tensor.shape}, not {expected.dtype} {expected.shape}")
    expected_bytes = np.frombuffer(expected.tobytes(), np.uint8)
    seen = np.zeros(size, bool)
    for copy in copies:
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
            return _at_writer(
                mismatch, machine, golden.runs, known, output.storage, int(wrong[0]), copy.probed
            )
    if not seen.all():
        unseen = np.unique(np.nonzero(~seen)[0] // item_bytes(tensor.dtype))
        problem = f"no instruction was seen to write {unseen.size} of {expected.size} elements"
        return at_element(_mismatch(problem), tensor, int(unseen[0]))
    return None


def _at_writer(
    mismatch: Mismatch,
    machine: Machine,
    runs: Sequence[KernelRun],
    known: Mapping[str, LayerOutput],
    storage: str,
    offset: int,
    probed: bool,
) -> Mismatch:
    """Names the last instruction that wrote the byte; there is none if the host did."""
    for number, run in reversed(list(enumerate(runs))):
        for unit, retired in reversed(in_program_order(run)):
            if probed:
                writes = [probed_write(run, retired, known)]
            else:
                writes = list(stored_writes(run, retired)) if unit == "store" else []
            if any(write and write.storage == storage and offset in write.offsets for write in writes):
                return replace(at_instruction(mismatch, machine, run.kernel, retired.pc), kernel=number)
    return mismatch
