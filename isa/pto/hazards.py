"""Follows a program's accesses to its segments, without its data, to find loads that lack a barrier."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.ir import Function, Op, Value, walk
from tilewright.isa.pto.scalars import known
from tilewright.isa.pto.signature import signatures

#: After this many accesses within loops, each loop is followed for two more iterations only.
MAX_ACCESSES = 40_000


@dataclass
class _Segment:
    """By element: what was stored since the last barrier, and what has surely been stored."""

    fresh: Array
    stored: Array
    #: Where each store since the last barrier went.
    stores: list[tuple[Op, Array]] = field(default_factory=list)


def check_hazards(program: Function) -> frozenset[str]:
    """Gives the segments of which an element might be seen before it is stored."""
    walker = _Walker(program)
    walker.follow(program.ops, sure=True)
    partial = {value.name for value in program.outputs} & walker.segments.keys()
    return frozenset(
        walker.needs_zeros | {name for name in partial if not walker.segments[name].stored.all()}
    )


class _Walker:
    def __init__(self, program: Function) -> None:
        written = {
            op.operands["into"].name: op.operands["into"] for op in walk(program.ops) if "into" in op.operands
        }
        self.segments = {
            name: _Segment(np.zeros(value.type.elements, bool), np.zeros(value.type.elements, bool))
            for name, value in written.items()
        }
        values = [*program.outputs, *(v for op in walk(program.ops) for v in op.results)]
        self.needs_zeros = {value.name for value in values if value.type.kind == "segment"} - written.keys()
        #: The segments that may have stores since the last barrier.
        self._dirty: dict[str, _Segment] = {}
        self._gave_up = False
        self._counters: dict[str, int] = {}
        self._budget, self._depth = MAX_ACCESSES, 0
        self._touches = {id(op) for op in walk(program.ops) if any(map(self._matters, walk([op])))}

    def _matters(self, op: Op) -> bool:
        return op.name == "barrier" or any(
            value.name in self.segments for value in (*op.operands.values(), *op.results)
        )

    def follow(self, ops: Sequence[Op], *, sure: bool) -> None:
        """Unless it is `sure` that the operations run, their stores cover nothing."""
        for op in ops:
            if id(op) not in self._touches or op.name == "hint":
                continue
            self._budget -= self._depth > 0
            if op.name == "loop":
                self._loop(op, sure)
            elif op.name == "if":
                self._choice(op, sure)
            elif op.name == "fused":
                self.follow(op.blocks[0].ops, sure=sure)
            elif op.name == "barrier":
                self._forget_all()
            elif op.name == "segment":
                # Each time round a loop it starts anew.
                _forget(self.segments[op.result.name])
                self.segments[op.result.name].stored[:] = False
            else:
                self._access(op, sure)

    def _loop(self, op: Op, sure: bool) -> None:
        count, counter = known(op.attributes["count"], self._counters), op.attributes["counter"]
        before = self._pending() if count is None and _has_barrier(op) else {}
        self._depth += 1
        for iteration in range(2 if count is None else count):
            if self._budget < 0 and iteration >= 2:
                self.needs_zeros.update(() if self._gave_up else self.segments)
                self._gave_up = True
                break
            self._counters[counter] = iteration
            self.follow(op.blocks[0].ops, sure=sure and count is not None)
        self._depth -= 1
        if count is None:
            self.needs_zeros |= {
                v.name for inner in walk([op]) for v in inner.operands.values()
            } & self.segments.keys()
        self._restore(before)

    def _choice(self, op: Op, sure: bool) -> None:
        if (condition := known(op.attributes["condition"], self._counters)) is not None:
            return self.follow(op.blocks[not condition].ops, sure=sure)
        first, second = (list(walk(block.ops)) for block in op.blocks)
        stored = {inner.operands["into"].name for inner in first if "into" in inner.operands}
        if not _has_barrier(op) and stored.isdisjoint(name for inner in second for name in _loaded(inner)):
            # Neither path can tell that the other was followed too.
            return self.follow([*op.blocks[0].ops, *op.blocks[1].ops], sure=False)
        before = self._pending()
        self.follow(op.blocks[0].ops, sure=False)
        after_first = self._pending()
        self._forget_all()
        self._restore(before)
        self.follow(op.blocks[1].ops, sure=False)
        self._restore(after_first)

    def _forget_all(self) -> None:
        while self._dirty:
            _forget(self._dirty.popitem()[1])

    def _pending(self) -> dict[str, list[tuple[Op, Array]]]:
        return {name: list(segment.stores) for name, segment in self._dirty.items()}

    def _restore(self, pending: dict[str, list[tuple[Op, Array]]]) -> None:
        """Adds stores that another path leaves without a barrier."""
        for name, stores in pending.items():
            segment = self._dirty[name] = self.segments[name]
            known = set(map(id, segment.stores))
            for store in (store for store in stores if id(store) not in known):
                store[1][...] = True
                segment.stores.append(store)
            self._budget -= len(stores) // 16

    def _access(self, op: Op, sure: bool) -> None:
        for role in ("from", "into"):
            value = op.operands.get(role)
            if value is None or value.name not in self.segments:
                continue
            segment = self.segments[value.name]
            fresh, stored, exact = self._region(op, value, segment)
            # A large access takes as long to follow as many small ones.
            self._budget -= fresh.size >> 15 if self._depth else 0
            if role == "from" or signatures()[op.name].updates:
                if fresh.any():
                    store = next(store for store, part in segment.stores if np.may_share_memory(part, fresh))
                    raise op.at.error(
                        f"{op.name} reads what {store.name} on line {store.at.line} wrote to "
                        f"%{value.written}, with no barrier between them",
                        "put `barrier` between the store and the load",
                    )
                if not stored.all():
                    self.needs_zeros.add(value.name)
            if role == "into":
                fresh[...] = True
                segment.stores.append((op, fresh))
                self._dirty[value.name] = segment
                stored |= sure and exact

    def _region(self, op: Op, value: Value, segment: _Segment) -> tuple[Array, Array, bool]:
        """The access's part of each map, or all of it if that is not known."""
        offset = known(op.attributes["offset"], self._counters) if "extent" in op.attributes else None
        moved = op.results[0] if op.results else next(iter(op.operands.values()))
        if offset is not None and item_bytes(moved.type.dtype) == item_bytes(value.type.dtype):
            try:
                fresh, stored = (
                    np.ndarray(op.attributes["extent"], bool, marks, offset, op.attributes["strides"])
                    for marks in (segment.fresh, segment.stored)
                )
                return fresh, stored, not op.attributes.get("sizes")
            except (ValueError, TypeError):  # It leaves the segment, which is found when it runs.
                if not op.attributes.get("sizes"):
                    return segment.fresh[:0], segment.stored[:0], False
        return segment.fresh, segment.stored, False


def _has_barrier(op: Op) -> bool:
    return any(inner.name == "barrier" for inner in walk([op]))


def _loaded(op: Op) -> list[str]:
    roles = ("from", "into") if "into" in op.operands and signatures()[op.name].updates else ("from",)
    return [op.operands[role].name for role in roles if role in op.operands]


def _forget(segment: _Segment) -> None:
    for _, part in segment.stores:
        part[...] = False
    segment.stores.clear()
