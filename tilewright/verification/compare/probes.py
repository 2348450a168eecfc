"""Maps the bytes that instructions write to the elements of the model's tensors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tilewright.isa.binary.program import LayerOutput, Probe, Program
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.execution import Retired
from tilewright.runtime.steps import KernelRun
from tilewright.runtime.tensors import byte_size


@dataclass(frozen=True)
class TensorWrite:
    """Byte `positions[i]` of an instruction's data is byte `offsets[i]` of the tensor `storage`."""

    storage: str
    offsets: Array
    positions: Array


def outputs_by_storage(program: Program) -> dict[str, LayerOutput]:
    """Where reshapes share a storage, the layer that computed it comes first and names it."""
    outputs = [output for layer in program.layers for output in layer.outputs]
    return {output.storage: output for output in reversed(outputs)}


def probed_write(run: KernelRun, retired: Retired, known: Mapping[str, LayerOutput]) -> TensorWrite | None:
    """What the instruction wrote of a layer's tensor, according to its probe."""
    origin = run.kernel.origins.get(retired.pc)
    probe = origin.probe if origin else None
    if probe is None or probe.storage not in known or not retired.data.size:
        return None
    tensor = known[probe.storage].tensor
    addresses, offsets = _probe_bytes(probe, item_bytes(tensor.dtype))
    base = 0 if probe.segment is None else run.job.segments[probe.segment].base
    written = np.asarray(retired.addresses) - base
    order = np.argsort(written, kind="stable")
    written = written[order]
    near = slice(*np.searchsorted(addresses, [written[0], written[-1] + 1]))
    addresses, offsets = addresses[near], offsets[near]
    last_write = np.searchsorted(written, addresses, side="right") - 1
    hit = (written[last_write] == addresses) & (offsets >= 0) & (offsets < byte_size(tensor))
    return TensorWrite(probe.storage, offsets[hit], order[last_write[hit]])


def stored_writes(run: KernelRun, retired: Retired) -> Iterator[TensorWrite]:
    """What a store wrote of the kernel's results."""
    addresses = np.asarray(retired.addresses)
    for binding in run.kernel.outputs:
        offsets = addresses - run.job.segments[binding.segment].base - binding.offset
        (positions,) = np.nonzero((offsets >= 0) & (offsets < byte_size(binding.tensor)))
        yield TensorWrite(binding.tensor.name, offsets[positions], positions)


def in_program_order(run: KernelRun) -> list[tuple[str, Retired]]:
    """Each retired instruction with its unit."""
    entries = [(unit, retired) for unit, queue in run.outcome.trace.items() for retired in queue]
    return sorted(entries, key=lambda entry: entry[1].pc)


@lru_cache(maxsize=4)
def _probe_bytes(probe: Probe, item: int) -> tuple[Array, Array]:
    """The address of every byte of the probe, rising, and the byte's offset in the tensor."""
    addresses, offsets = np.array(probe.address, np.int64), np.array(probe.offset * item, np.int64)
    axes = zip(probe.shape, probe.byte_strides, (stride * item for stride in probe.strides), strict=True)
    for count, address_stride, offset_stride in (*axes, (item, 1, 1)):
        addresses = addresses[..., None] + np.arange(count) * address_stride
        offsets = offsets[..., None] + np.arange(count) * offset_stride
    order = np.argsort(addresses, axis=None, kind="stable")
    return addresses.reshape(-1)[order], offsets.reshape(-1)[order]
