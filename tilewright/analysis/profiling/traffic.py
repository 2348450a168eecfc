"""The bytes that a run moves: over the bus, within the scratchpad, and through the host."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from tilewright.analysis.profiling.recording import Activity, Recording
from tilewright.golden.machine.sequencer import Issued
from tilewright.isa.binary.program import CONSTANT_SEGMENT, PROGRAM_SEGMENT, SCRATCH_SEGMENT
from tilewright.runtime.tensors import byte_size

CONSTANTS, TENSORS, SCRATCH = "constants", "inputs and outputs", "intermediate tensors"
_CONTENTS = {PROGRAM_SEGMENT: CONSTANTS, CONSTANT_SEGMENT: CONSTANTS, SCRATCH_SEGMENT: SCRATCH}


@dataclass
class Transfers:
    """The DMA's bytes and instructions for one kind of `contents`."""

    contents: str
    load_bytes: int = 0
    store_bytes: int = 0
    instructions: int = 0


@dataclass
class Copy:
    """What a layer moves and does not change. `cycles` are its unit's, and may hide behind other work."""

    layer: int
    kind: str
    bytes: int = 0
    cycles: int = 0


@dataclass(frozen=True)
class HostWork:
    """It comes at `cycle`, and its own time is not counted."""

    layer: int
    cycle: int
    input_bytes: int
    output_bytes: int


def written_bytes(issued: Issued) -> int:
    return math.prod(issued.places["d"].shape)


def contents_of(copy: Issued) -> str:
    """What the segment of a load or store holds."""
    return _CONTENTS.get(copy.instruction.fields["segment"], TENSORS)


def transfers(activities: Iterable[Activity]) -> list[Transfers]:
    totals = {contents: Transfers(contents) for contents in (CONSTANTS, TENSORS, SCRATCH)}
    for issued in (each.issued for each in activities if each.issued.spec.unit in ("load", "store")):
        total = totals[contents_of(issued)]
        total.instructions += 1
        if issued.spec.unit == "load":
            total.load_bytes += written_bytes(issued)
        else:
            total.store_bytes += written_bytes(issued)
    return list(totals.values())


def copies(activities: Iterable[Activity]) -> list[Copy]:
    """The costliest first."""
    found: dict[tuple[int, str], Copy] = {}
    for each in activities:
        if kind := _kind_of_copy(each.issued):
            copy = found.setdefault((each.layer, kind), Copy(each.layer, kind))
            copy.bytes += written_bytes(each.issued)
            copy.cycles += each.end - each.first
    return sorted(found.values(), key=lambda copy: -copy.cycles)


def _kind_of_copy(issued: Issued) -> str | None:
    spec, f = issued.spec, issued.instruction.fields
    if spec.unit in ("load", "store"):
        way = "out to" if spec.unit == "store" else "back from"
        return f"{way} external memory" if contents_of(issued) == SCRATCH else None
    moves = "TMOV" in spec.implements and f["a_type"] == f["d_type"]
    return "within the scratchpad" if moves else None


def host_work(recording: Recording) -> list[HostWork]:
    return [
        HostWork(step.layer, cycle, sum(map(byte_size, step.inputs)), sum(map(byte_size, step.outputs)))
        for cycle, step in recording.host_steps
    ]
