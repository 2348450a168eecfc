"""Orders the cores' accesses to external memory, by posts and awaits.

A core waits only for the instructions whose bytes it needs, so one that has some rows of an image waits
for its neighbours' edges and no more.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tilewright.compiler.machine.dependences import cell_accesses
from tilewright.compiler.machine.ir import Item, MachineOp, each_item
from tilewright.compiler.plan.cost import exchange_cycles
from tilewright.isa.binary import encoding
from tilewright.isa.binary.program import CONSTANT_SEGMENT
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine

Items = Sequence[Item]


class _Transfer(NamedTuple):
    """A load or a store. Tokens must pair up, so they go outside its loops and
    conditionals, which stand at `position`."""

    op: MachineOp
    core: int
    position: int


def add_exchanges(cores: Mapping[int, Items], machine: Machine, *, hoist: bool) -> dict[int, list[Item]]:
    """The cores of one stage write different elements and read none of them, so only stages need ordering.

    With `hoist`, a core loads some of a stage's constants before it waits for the stage's input.
    """
    if len(cores) == 1:
        return {core: list(items) for core, items in cores.items()}
    awaits: dict[tuple[int, int], int] = defaultdict(int)
    posts: dict[tuple[int, int], int] = defaultdict(int)
    awaited: dict[tuple[int, int], int] = {}
    for (core, first), needs in sorted(_needs(cores).items()):
        for producer, last in needs.items():
            if last > awaited.get((producer, core), -1):
                awaited[producer, core] = last
                awaits[core, first] |= 1 << producer
                posts[producer, last] |= 1 << core
    return {core: list(_with_tokens(core, own, awaits, posts, machine, hoist)) for core, own in cores.items()}


def _needs(cores: Mapping[int, Items]) -> dict[tuple[int, int], dict[int, int]]:
    """For a core and a position, the position that each other core must have passed."""
    transfers = sorted(
        (one for core in cores for one in _transfers(core, cores[core])), key=lambda one: one.op.stage
    )
    sizes: dict[int, int] = defaultdict(int)
    for segment, cells, writes in (access for one in transfers for access in _external(one.op)):
        if writes or segment in sizes:
            sizes[segment] = max(sizes[segment], cells.stop)
    latest: dict[int, dict[tuple[int, bool], Array]] = defaultdict(dict)
    needs: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for _, group in groupby(transfers, lambda one: one.op.stage):
        accesses = [(one, *access) for one in group for access in _external(one.op) if access[0] in sizes]
        for one, segment, cells, writes in accesses:
            for (core, wrote), positions in latest[segment].items():
                if (
                    core != one.core
                    and (wrote or writes)
                    and (found := int(positions[cells].max(initial=-1))) >= 0
                ):
                    own = needs[one.core, one.position]
                    own[core] = max(own.get(core, 0), found)
        for one, segment, cells, writes in accesses:
            if (one.core, writes) not in latest[segment]:
                latest[segment][one.core, writes] = np.full(sizes[segment], -1, np.int32)
            latest[segment][one.core, writes][cells] = one.position
    return needs


def _external(op: MachineOp) -> list[tuple[int, slice, bool]]:
    return [
        (s, cells, writes)
        for s, cells, writes in cell_accesses(op)
        if s is not None and s != CONSTANT_SEGMENT
    ]


def _transfers(core: int, items: Items) -> Iterator[_Transfer]:
    for position, item in enumerate(items):
        for op in each_item([item]):
            if isinstance(op, MachineOp) and _external(op):
                yield _Transfer(op, core, position)


def _with_tokens(
    core: int,
    items: Items,
    awaits: Mapping[tuple[int, int], int],
    posts: Mapping[tuple[int, int], int],
    machine: Machine,
    hoist: bool,
) -> Iterator[Item]:
    """Awaits are in the load queue and posts in the store queue, so the other queue is tied to each."""
    last_await = last_load = None
    hoisted: set[int] = set()
    for position, item in enumerate(items):
        if position in hoisted:
            continue
        if producers := awaits.get((core, position)):
            for early in _constants_to_hoist(items, position, hoisted, machine) if hoist else ():
                hoisted.add(early)
                yield items[early]
            yield (last_await := _token(machine, "from_cores", producers, item))
        if isinstance(item, MachineOp) and _external(item):
            if item.spec.unit == "load":
                last_load = item
            else:
                item = replace(item, follows=last_await)
        yield item
        if consumers := posts.get((core, position)):
            yield replace(_token(machine, "to_cores", consumers, item), follows=last_load)


def _constants_to_hoist(items: Items, start: int, hoisted: set[int], machine: Machine) -> Iterator[int]:
    """The stage's next loads of constants, which can use the bus while the other cores are still at work."""
    passed: list[slice] = []
    room = exchange_cycles(machine.arch) * machine.arch.bus_bytes
    for position in range(start, len(items)):
        first, op = items[start], items[position]
        if not isinstance(op, MachineOp) or not isinstance(first, MachineOp) or op.stage != first.stage:
            return
        own = [cells for segment, cells, _ in cell_accesses(op) if segment is None]
        if op.spec.unit != "load" or op.fields.get("segment") != CONSTANT_SEGMENT:
            passed += own
        elif position not in hoisted:
            room -= sum(len(span) for segment, span, _ in op.accesses if segment is None)
            if room < 0 or any(a.start < b.stop and b.start < a.stop for a in own for b in passed):
                return
            yield position


def _token(machine: Machine, field: str, cores: int, beside: Item) -> MachineOp:
    spec = next((spec for spec in machine.instructions.values() if field in spec.fields), None)
    if spec is None:
        raise InputError(f"no instruction of the specification has the field {field}; add --disable sharding")
    stage = beside.stage if isinstance(beside, MachineOp) else 0
    return MachineOp(
        spec, encoding.with_defaults(spec, {field: cores}), replace(beside.origin, probe=None), stage
    )
