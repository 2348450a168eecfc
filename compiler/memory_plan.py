"""Gives each tensor of a kernel a home: the scratchpad while it is live, or a segment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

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
    expiring = _expiries(staged, reads)
    read_together: dict[str, set[str]] = {}
    for names in reads:
        for name in names:
            read_together.setdefault(name, set()).update(names)

    resident: dict[str, int] = {}
    in_sram: dict[str, range] = {}
    in_scratch: dict[str, range] = {}
    occupied, scratch_bytes = [], 0
    alignments = {
        staged.aliases[name].name if name in staged.aliases else name: multiple
        for name, multiple in staged.function.alignments.items()
    }
    for index, stage in enumerate(staged.stages):
        for tensor in map(staged.storage, stage.made):
            if over := stage.ops[0].operands.get("over"):
                external[tensor.name] = replace(external[over.name], tensor=tensor_info(tensor))
            if tensor.name in external:
                continue
            rivals = [in_sram[name] for name in read_together.get(tensor.name, ()) if name in in_sram]
            alignment = alignments.get(tensor.name, 1)
            if place := _place_resident(tensor, in_sram.values(), rivals, alignment, arch, options):
                in_sram[tensor.name], resident[tensor.name] = place, place.start
            else:
                size, gaps = (
                    round_up(tensor.type.bytes, EXTERNAL_ALIGNMENT),
                    _gaps(in_scratch.values(), 1 << 62),
                )
                start = next(at for gap in gaps if (at := round_up(gap.start, alignment)) + size <= gap.stop)
                in_scratch[tensor.name] = range(start, start + size)
                external[tensor.name] = Binding(tensor_info(tensor), SCRATCH_SEGMENT, start)
                scratch_bytes = max(scratch_bytes, start + size)
        occupied.append(tuple(in_sram.values()))
        for name in expiring.get(index, ()):
            in_sram.pop(name, None)
            in_scratch.pop(name, None)
    return MemoryPlan(resident, external, tuple(occupied), scratch_bytes)


def _expiries(staged: Staged, reads: Sequence[set[str]]) -> dict[int, list[str]]:
    """The tensors that each stage is the last to need. One from before a loop is needed to its end."""
    born: dict[str, int] = {}
    last: dict[str, int] = {}
    starts: list[int] = []
    for index, stage in enumerate(staged.stages):
        made = dict.fromkeys((staged.storage(value).name for value in stage.made), index)
        born |= made
        last |= made | dict.fromkeys(reads[index], index)
        if stage.ops[0].name == "loop":
            starts.append(index)
        elif stage.ops[0].name == "end_loop":
            start = starts.pop()
            last |= {
                name: index
                for names in reads[start + 1 : index]
                for name in names
                if born.get(name, -1) < start
            }
    expiring: dict[int, list[str]] = {}
    for name, index in last.items():
        expiring.setdefault(index, []).append(name)
    return expiring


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
    tensor: Value,
    taken: Iterable[range],
    rivals: list[range],
    alignment: int,
    arch: Architecture,
    options: Options,
) -> range | None:
    """The lowest place that shares no bank with a tensor read at the same time, or else the lowest."""
    if not options.residency:
        return None
    size, bank = round_up(tensor.type.bytes, granule_bytes(arch)), arch.bank_bytes
    places = [
        range(start, start + size)
        for gap in _gaps(taken, int(arch.sram_bytes * _RESIDENT_SHARE))
        for start in (round_up(gap.start, alignment), *range(round_up(gap.start + 1, bank), gap.stop, bank))
        if start + size <= gap.stop and start % alignment == 0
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
