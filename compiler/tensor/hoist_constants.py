"""Loads a loop's weights and tables once, ahead of it, where they can stay in the scratchpad."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.plan.residency import RESIDENT_SHARE
from tilewright.compiler.tensor.partition import copy_of
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op, Value, map_blocks, walk
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX

#: What is left is for the loop's own tensors.
_SHARE = 0.85 * RESIDENT_SHARE


def hoist_constants(function: Function, machine: Machine) -> Function:
    def hoisted(ops: Sequence[Op]) -> Iterator[Op]:
        for op in ops:
            if op.name != "loop":
                yield map_blocks(op, hoisted)
                continue
            room, copies = _SHARE * machine.arch.sram_bytes, dict[Value, Value]()
            read = (v for inner in walk([op]) if _is_tiled(inner) for v in inner.operands.values())
            for value in sorted(dict.fromkeys(read), key=lambda value: value.type.bytes):
                if value.name in function.constants and (room := room - value.type.bytes) >= 0:
                    copies[value] = Value(f"{value.name}.{op.attributes['counter']}", value.type)
                    yield copy_of(value, copies[value], op.layer, op.at)
            yield from _reading([op], copies)

    return replace(function, ops=tuple(hoisted(function.ops)))


def _is_tiled(op: Op) -> bool:
    return op.name in (*ELEMENTWISE, *MATRIX) and not op.on_tiles


def _reading(ops: Iterable[Op], copies: dict[Value, Value]) -> Iterator[Op]:
    for op in ops:
        if _is_tiled(op):
            op = replace(op, operands={role: copies.get(value, value) for role, value in op.operands.items()})
        yield map_blocks(op, lambda inner: _reading(inner, copies))
