"""Gives each tensor of a kernel a home: the scratchpad while it is live, or a segment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tilewright.compiler.options import Options
from tilewright.compiler.stages import Staged
from tilewright.golden.timing.rates import ceil_div
from tilewright.isa.machine import Architecture, Machine
from tilewright.isa.program import FIRST_TENSOR_SEGMENT, SCRATCH_SEGMENT, Binding
from tilewright.isa.pto.ir import Value, tensor_info

EXTERNAL_ALIGNMENT = 64
#: The scratchpad is handed out in this many equal granules.
GRANULES = 1024
#: Resident tensors leave at least the top quarter to tiles.
_RESIDENT_SHARE = 0.75


@dataclass(frozen=True)
class MemoryPlan:
    """`occupied` lists, for each stage, the scratchpad ranges of the resident tensors live in it."""

    resident: Mapping[str, int]
    external: Mapping[str, Binding]
    occupied: tuple[tuple[range, ...], ...]
    scratch_bytes: int

    def largest_gap(self, stage: int, arch: Architecture) -> int:
        return max(len(gap) for gap in _gaps(self.occupied[stage], arch.sram_bytes))


def granule_bytes(arch: Architecture) -> int:
    return arch.sram_bytes // GRANULES


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def plan_memory(staged: Staged, machine: Machine, options: Options) -> MemoryPlan:
    arch = machine.arch
    external = _bind_edges(staged, machine)
    reads = [{staged.storage(value).name for value in stage.operands} for stage in staged.stages]
    last_read = {name: index for index, names in enumerate(reads) for name in names}
    read_together: dict[str, set[str]] = {}
    for names in reads:
        for name in names:
            read_together.setdefault(name, set()).update(names)

    resident: dict[str, int] = {}
    in_sram: dict[str, range] = {}
    in_scratch: dict[str, range] = {}
    occupied, scratch_bytes = [], 0
    for index, stage in enumerate(staged.stages):
        tensor = staged.storage(stage.result)
        if tensor.name not in external:
            rivals = [in_sram[name] for name in read_together.get(tensor.name, ()) if name in in_sram]
            place = _place_resident(tensor, in_sram.values(), rivals, arch, options)
            if place:
                in_sram[tensor.name], resident[tensor.name] = place, place.start
            else:
                size = round_up(tensor.type.bytes, EXTERNAL_ALIGNMENT)
                start = next(gap.start for gap in _gaps(in_scratch.values(), 1 << 62) if len(gap) >= size)
                in_scratch[tensor.name] = range(start, start + size)
                external[tensor.name] = Binding(tensor_info(tensor), SCRATCH_SEGMENT, start)
                scratch_bytes = max(scratch_bytes, start + size)
        occupied.append(tuple(in_sram.values()))
        for name in (*reads[index], tensor.name):
            if last_read.get(name, index) == index:
                in_sram.pop(name, None)
                in_scratch.pop(name, None)
    return MemoryPlan(resident, external, tuple(occupied), scratch_bytes)


def _bind_edges(staged: Staged, machine: Machine) -> dict[str, Binding]:
    """A segment for each tensor, so that a driver need not copy; past the last segment, they share."""
    inputs, outputs = staged.function.inputs, staged.function.outputs
    available = machine.limits.segments - FIRST_TENSOR_SEGMENT
    for_inputs = min(len(inputs), max(available - len(outputs), available // 2))
    bindings = {}
    for values, first, count in ((inputs, 0, for_inputs), (outputs, for_inputs, available - for_inputs)):
        offset = 0
        for index, value in enumerate(values):
            segment = FIRST_TENSOR_SEGMENT + first + min(index, count - 1)
            bindings[value.name] = Binding(tensor_info(value), segment, offset)
            if index >= count - 1:
                offset += round_up(value.type.bytes, EXTERNAL_ALIGNMENT)
    return bindings


def _place_resident(
    tensor: Value, taken: Iterable[range], rivals: list[range], arch: Architecture, options: Options
) -> range | None:
    """The lowest place that shares no bank with a tensor read at the same time, or else the lowest."""
    if not options.residency:
        return None
    size, bank = round_up(tensor.type.bytes, granule_bytes(arch)), arch.bank_bytes
    places = [
        range(start, start + size)
        for gap in _gaps(taken, int(arch.sram_bytes * _RESIDENT_SHARE))
        for start in (gap.start, *range(round_up(gap.start + 1, bank), gap.stop, bank))
        if start + size <= gap.stop
    ]

    def shares_a_bank(place: range) -> bool:
        return options.bank_placement and any(
            place.start // bank <= rival[-1] // bank and rival.start // bank <= place[-1] // bank
            for rival in rivals
        )

    return min(places, key=shares_a_bank, default=None)


def _gaps(taken: Iterable[range], size: int) -> list[range]:
    ordered = sorted(taken, key=lambda used: used.start)
    starts, stops = [0, *(used.stop for used in ordered)], [*(used.start for used in ordered), size]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True)]
