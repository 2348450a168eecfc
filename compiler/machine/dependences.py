"""Finds which earlier instructions each one must wait for."""

from collections.abc import Iterator, Sequence

import numpy as np

from tilewright.compiler.machine.ir import MachineOp
from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div

# No two buffers share one of these, so rounding to them adds hardly any waits.
_CELL_BYTES = 32

#: For each unit, the position of the last of its instructions that must have retired.
Needs = dict[str, int]


def find_dependences(ops: Sequence[MachineOp], machine: Machine) -> list[Needs]:
    sizes: dict[int | None, int] = {}
    for op in ops:
        for memory, cells, _ in cell_accesses(op):
            sizes[memory] = max(sizes.get(memory, 0), cells.stop)
    last: dict[int | None, dict[tuple[str, bool], Array]] = {memory: {} for memory in sizes}

    result, positions_of = [], {id(op): position for position, op in enumerate(ops)}
    for position, op in enumerate(ops):
        unit, needs = op.spec.unit, Needs()
        # One that is not among these is in an earlier run of instructions, and so behind a fence.
        if op.follows and id(op.follows) in positions_of:
            needs[op.follows.spec.unit] = positions_of[id(op.follows)]
        accesses = list(cell_accesses(op))
        for memory, cells, writes in accesses:
            for (other, wrote), positions in last[memory].items():
                in_order = other == unit and (writes or not machine.units[unit].overlaps)
                # What the sequencer did is done before it dispatches anything later.
                in_order |= other == "sequencer"
                if (wrote or writes) and not in_order and (found := int(positions[cells].max())) >= 0:
                    needs[other] = max(needs.get(other, 0), found)
        for memory, cells, writes in accesses:
            if (unit, writes) not in last[memory]:
                last[memory][unit, writes] = np.full(sizes[memory], -1, np.int32)
            last[memory][unit, writes][cells] = position
        result.append(needs)
    return result


def hold_loads_to_their_stage(ops: Sequence[MachineOp], needs: Sequence[Needs]) -> list[Needs]:
    """Without prefetching, a stage's loads wait for the whole of the stage before."""
    latest: Needs = {}
    before_stage: Needs = {}
    result = []
    for position, (op, own) in enumerate(zip(ops, needs, strict=True)):
        if position and op.stage != ops[position - 1].stage:
            before_stage = {unit: at for unit, at in latest.items() if unit not in ("load", "sequencer")}
        extra = before_stage if op.spec.unit == "load" else {}
        result.append(own | {unit: max(at, own.get(unit, 0)) for unit, at in extra.items()})
        latest[op.spec.unit] = position
    return result


def cell_accesses(op: MachineOp) -> Iterator[tuple[int | None, slice, bool]]:
    """Its accesses, in cells."""
    for memory, span, writes in op.accesses:
        yield memory, slice(span.start // _CELL_BYTES, ceil_div(span.stop, _CELL_BYTES)), writes
