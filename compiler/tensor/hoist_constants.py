"""Loads a loop's weights, and long tables that are used again, once, so that they can stay resident."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.plan.residency import RESIDENT_SHARE
from tilewright.compiler.tensor.partition import copy_of
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op, Value, map_blocks, walk
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX

#: What is left is for the loop's own tensors.
_SHARE = 0.85 * RESIDENT_SHARE
_SHORT_TABLE = 256


def hoist_constants(function: Function, machine: Machine) -> Function:
    def hoisted(ops: Sequence[Op]) -> Iterator[Op]:
        for op in ops:
            if op.name != "loop":
                yield map_blocks(op, hoisted)
                continue
            room, copies = _SHARE * machine.arch.sram_bytes - shared_bytes, dict[Value, Value]()
            for value in sorted(dict.fromkeys(_read(op)), key=lambda value: value.type.bytes):
                if value.name in function.constants and (room := room - value.type.bytes) >= 0:
                    copies[value] = Value(f"{value.name}.{op.attributes['counter']}", value.type)
                    yield copy_of(value, copies[value], op.layer, op.at)
            yield from _reading([op], copies)

    ops, shared_bytes = _with_shared_tables(function, _SHARE * machine.arch.sram_bytes)
    return replace(function, ops=tuple(hoisted(ops)))


def _with_shared_tables(function: Function, room: float) -> tuple[list[Op], int]:
    """Each long table that is used more than once is loaded once. Also gives their bytes."""
    uses: dict[tuple[str, bytes], list[tuple[Op, Value]]] = defaultdict(list)
    for op in function.ops:
        for table in (inner.operands["table"] for inner in walk([op]) if inner.name == "lookup"):
            if table.name in function.constants and table.type.elements > _SHORT_TABLE and not op.on_tiles:
                uses[table.dtype, function.constants[table.name].tobytes()].append((op, table))
    copies, before, taken = dict[Value, Value](), defaultdict[Op, list[Op]](list), 0
    for (first, table), *others in uses.values():
        if others and taken + table.type.bytes <= room:
            shared, taken = Value(f"{table.name}.shared", table.type), taken + table.type.bytes
            copies |= dict.fromkeys([table, *(value for _, value in others)], shared)
            # Between element-wise operations, a copy would end their stage.
            at = function.ops.index(first)
            while at and function.ops[at - 1].name in ELEMENTWISE:
                at -= 1
            before[function.ops[at]].append(copy_of(table, shared, first.layer, first.at))
    ops = [each for op in function.ops for each in (*before.get(op, ()), *_reading([op], copies))]
    return ops if copies else list(function.ops), taken


def _read(op: Op) -> Iterator[Value]:
    return (value for inner in walk([op]) if _is_tiled(inner) for value in inner.operands.values())


def _is_tiled(op: Op) -> bool:
    return op.name in (*ELEMENTWISE, *MATRIX) and not op.on_tiles


def _reading(ops: Iterable[Op], copies: dict[Value, Value]) -> Iterator[Op]:
    for op in ops:
        if _is_tiled(op):
            op = replace(op, operands={role: copies.get(value, value) for role, value in op.operands.items()})
        yield map_blocks(op, lambda inner: _reading(inner, copies))
