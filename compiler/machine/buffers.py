"""Decides which tiles of a stage need space of their own, and groups those into rings of equal slots."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tilewright.compiler.options import Options
from tilewright.isa.machine import Architecture
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Op
from tilewright.isa.pto.operations import SCALAR, TILE_MATRIX


@dataclass
class Buffer:
    """The results of `ops`, one after the other in memory, live over those positions of the stage."""

    ops: list[Op]
    first: int
    last: int

    @property
    def bytes(self) -> int:
        return sum(op.result.type.bytes for op in self.ops)


@dataclass
class Ring:
    """Buffers of one role, which take turns in a few slots. `reads` counts lines by scratchpad port."""

    buffers: list[Buffer] = field(default_factory=list)
    reads: dict[str, float] = field(default_factory=dict)
    is_loaded: bool = False
    is_constant: bool = False

    @cached_property
    def slot_bytes(self) -> int:
        return max(buffer.bytes for buffer in self.buffers)

    @property
    def least_slots(self) -> int:
        changes = sorted((at, step) for b in self.buffers for at, step in ((b.first, 1), (b.last + 0.5, -1)))
        live = most = 0
        for _, step in changes:
            live += step
            most = max(most, live)
        return most


@dataclass(frozen=True)
class StageBuffers:
    """`in_tensor` maps a tile to the load or store whose resident region it simply is."""

    rings: list[Ring]
    in_tensor: dict[str, Op]
    resident_reads: dict[str, dict[str, float]]


def find_buffers(
    ops: Sequence[Op],
    resident: Collection[str],
    constants: Collection[str],
    arch: Architecture,
    options: Options,
) -> StageBuffers:
    users: dict[str, list[tuple[int, str]]] = {}
    for position, op in enumerate(ops):
        for role, value in op.operands.items():
            users.setdefault(value.name, []).append((position, role))

    rings: dict[Hashable, Ring] = {}
    in_tensor: dict[str, Op] = {}
    resident_reads: dict[str, dict[str, float]] = {}
    previous: tuple[Ring, Buffer] | None = None
    for position, op in enumerate(ops):
        if not op.results or users[op.result.name][0][1] == "sums":
            continue
        uses = users[op.result.name]
        source = op.operands["tensor"].name if op.name == "TLOAD" else None
        only_store = ops[uses[0][0]] if len(uses) == 1 and ops[uses[0][0]].name == "TSTORE" else None
        if source is not None and source in resident:
            in_tensor[op.result.name] = op
            reads = resident_reads.setdefault(source, {})
        elif only_store and only_store.operands["tensor"].name in resident:
            in_tensor[op.result.name] = only_store
            continue
        else:
            buffer = Buffer([op], position, uses[-1][0])
            is_packed = source in constants and not op.attributes.get("shifted")
            if options.coalescing and is_packed and previous and _adjoins(previous[1], buffer):
                ring, buffer = previous
                buffer.ops.append(op)
            else:
                # The copies of one stage share a ring, whatever tensor they come from.
                subject = op.holds.tensor.name if op.holds else source
                key = (op.name, None if only_store else subject, uses[0][1])
                ring = rings.setdefault(
                    key, Ring(is_loaded=source is not None, is_constant=source in constants)
                )
                ring.buffers.append(buffer)
            previous = (ring, buffer) if is_packed else None
            reads = ring.reads
        for at, operand in uses:
            port, lines = _reading(ops[at], operand, arch)
            reads[port] = reads.get(port, 0) + lines
    return StageBuffers(list(rings.values()), in_tensor, resident_reads)


def _adjoins(earlier: Buffer, later: Buffer) -> bool:
    return earlier.first + len(earlier.ops) == later.first and earlier.last == later.last


def _reading(op: Op, role: str, arch: Architecture) -> tuple[str, float]:
    """The port through which an operation reads an operand, and roughly for how many cycles."""
    kind = op.operands[role].type
    if op.name == "TSTORE":
        return "store", kind.bytes / arch.bus_bytes
    if op.name == SCALAR:
        return "sequencer", 1
    if op.name not in TILE_MATRIX:
        return f"vector {'a' if role in ('a', 'x') else 'b'}", kind.elements / arch.vector_lanes
    if role != "x":
        return "weights", kind.bytes / arch.cols
    pixels = op.result.type.elements // op.result.shape[-1]
    return "inputs", pixels * ceil_div(op.operands["w"].type.bytes, arch.rows * arch.cols)
