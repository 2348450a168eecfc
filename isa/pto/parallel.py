"""Refuses a parallel loop in which one iteration writes an element that another reads or writes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.ir import Op, walk
from tilewright.isa.pto.scalars import bounds, known, names_in
from tilewright.isa.pto.signature import signatures

#: The most accesses and iterations that are followed for one loop of the source.
MAX_STEPS = 400_000
_NONE, _SEVERAL = -1, -2


def check_parallel_loops(ops: Sequence[Op], around: tuple[Op, ...] = ()) -> None:
    for op in ops:
        if op.name == "loop" and op.attributes["parallel"]:
            _Checker(op).within(around)
        for block in op.blocks:
            check_parallel_loops(block.ops, (*around, op) if op.name == "loop" else around)


class _Checker:
    """Where it cannot know, it takes both paths of an `if`, a count's bound, and the whole of a segment."""

    def __init__(self, loop: Op) -> None:
        inner = list(walk(loop.blocks[0].ops))
        private = {op.result.name for op in inner if op.name == "segment"}
        self._segments = {op.operands["into"].name for op in inner if "into" in op.operands} - private
        self._matters = {op for op in inner if any(self._roles(each) for each in walk([op]))}
        numbers = [
            op.attributes.get(key)
            for op in (loop, *self._matters)
            for key in ("offset", "count", "condition")
        ]
        numbers += [size for op in self._matters for size in op.attributes.get("sizes") or ()]
        self._used = names_in(tuple(numbers))
        self._loop, self._steps, self._counters = loop, 0, dict[str, int]()
        #: Whether the iteration at hand is sure to leave a segment.
        self._faults = False
        #: By segment and element, the iteration that wrote it and the one that read it.
        self._marks: dict[str, tuple[Array, Array]] = {}

    def _roles(self, op: Op) -> list[str]:
        return [
            role
            for role in ("from", "into")
            if role in op.operands and op.operands[role].name in self._segments
        ]

    def within(self, around: Sequence[Op]) -> None:
        if around:
            for _ in self._iterations(around[0], least=1):
                self.within(around[1:])
            return
        self._marks = {}
        for iteration in self._iterations(self._loop, least=2):
            self._follow(self._loop.blocks[0].ops, iteration)

    def _iterations(self, loop: Op, least: int) -> Iterator[int]:
        """Only the first few, if no place depends on the counter. One that leaves a segment ends the run."""
        name, count = loop.attributes["counter"], known(loop.attributes["count"], self._counters)
        count = bounds(loop.attributes["count"])[1] if count is None else count
        for iteration in range(count if name in self._used else min(count, least)):
            self._counters[name], self._faults = iteration, False
            self._step()
            yield iteration
            if self._faults:
                break
        self._faults = False

    def _follow(self, ops: Sequence[Op], iteration: int, sure: bool = True) -> None:
        for op in (op for op in ops if op in self._matters):
            if op.name == "loop":
                faults = self._faults
                for _ in self._iterations(op, least=1):
                    self._follow(op.blocks[0].ops, iteration, sure)
                self._faults = faults
            elif op.blocks:
                condition = known(op.attributes.get("condition", 1), self._counters)
                for block in op.blocks if condition is None else [op.blocks[not condition]]:
                    self._follow(block.ops, iteration, sure and condition is not None)
            else:
                for role in self._roles(op):
                    self._access(op, role, iteration, sure)

    def _access(self, op: Op, role: str, iteration: int, sure: bool) -> None:
        self._step()
        segment, given = op.operands[role], op.attributes
        if segment.name not in self._marks:
            self._marks[segment.name] = (
                np.full(segment.type.elements, _NONE, np.int32),
                np.full(segment.type.elements, _NONE, np.int32),
            )
        writers, readers = self._marks[segment.name]
        moved = (*op.results, *op.operands.values())[0]
        offset = known(given["offset"], self._counters) if "extent" in given else None
        is_exact = offset is not None and item_bytes(moved.dtype) == item_bytes(segment.dtype)
        if offset is not None and is_exact:
            place = (offset * 4, [stride * 4 for stride in given["strides"]])
            try:
                writers, readers = (
                    np.ndarray(self._extent(given), np.int32, marks, *place) for marks in (writers, readers)
                )
            except (ValueError, TypeError):
                if not given.get("sizes"):
                    self._faults |= sure
                    return
                is_exact = False
        for marks, verb in ((writers, "writes"), (readers, "reads"))[: 1 + (role == "into")]:
            if (others := marks[(marks != _NONE) & (marks != iteration)]).size:
                other = "another iteration" if others[0] == _SEVERAL else f"iteration {others[0]}"
                what = f"{op.name} of iteration {iteration} {'writes' if role == 'into' else 'reads'}"
                what += f" an element of %{segment.written} that {other} {verb}"
                raise op.at.error(
                    f"the parallel loop of line {self._loop.at.line} has a conflict: {what}"
                    + ", as far as can be known before a run" * (not is_exact),
                    "give each iteration its own places, by its indices, or drop `parallel`",
                )
        if role == "into":
            writers[...] = iteration
        if role == "from" or signatures()[op.name].updates:
            readers[...] = np.where((readers == _NONE) | (readers == iteration), iteration, _SEVERAL)

    def _extent(self, given: Mapping[str, Any]) -> list[int]:
        sizes = [known(size, self._counters) for size in given.get("sizes") or given["extent"]]
        return [
            bound if size is None else max(size, 0)
            for size, bound in zip(sizes, given["extent"], strict=True)
        ]

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            problem = f"this parallel loop has too many accesses to check; the limit is {MAX_STEPS:,}"
            raise self._loop.at.error(problem, "use larger tiles, or bound its counts with `min`")
