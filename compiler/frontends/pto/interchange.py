"""Moves a loop that updates tiles in memory to the inside of its nest, where it can carry each tile."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.notes import Note
from tilewright.isa.numbers import may_overlap
from tilewright.isa.pto.ir import Block, Function, Op, Value, walk
from tilewright.isa.pto.scalars import names_in, split

#: These only name a scalar or order accesses, which the dependences do again.
_IDLE = ("let", "barrier")


def interchange_loops(program: Function) -> tuple[Function, list[Note]]:
    mover = _Mover(program)
    ops = tuple(mover.body(program.ops, ()))
    return replace(program, ops=ops, needs_zeros=program.needs_zeros - mover.covered), mover.notes


class _Mover:
    def __init__(self, program: Function) -> None:
        uses = Counter(value.name for op in walk(program.ops) for value in op.operands.values())
        #: The outputs that start as zeros, and have just one load and one store.
        self._fresh = {
            x.name for x in program.outputs if x not in program.inputs and x.at and uses[x.name] == 2
        }
        self.covered: set[str] = set()
        self.notes: list[Note] = []

    def body(self, ops: Sequence[Op], around: tuple[Op, ...]) -> Iterator[Op]:
        for op in ops:
            if op.name not in ("loop", "if"):
                yield op
            elif moved := self._moved(op, around):
                yield moved
            else:
                blocks = (replace(one, ops=tuple(self.body(one.ops, (*around, op)))) for one in op.blocks)
                yield replace(op, blocks=tuple(blocks))

    def _moved(self, loop: Op, around: tuple[Op, ...]) -> Op | None:
        nest, work = _nest(loop)
        stores = [op for op in work if "into" in op.operands]
        if not nest or len(stores) != 1 or any(op.blocks or op.limits or not _is_on_tiles(op) for op in work):
            return None
        (store,), inner = stores, nest[1:]
        if store.name != "TSTORE":
            return None
        segment, tile = store.operands["into"], store.operands["a"]
        steering = names_in(store.attributes["offset"])
        loads = [op for op in work if op is not store and segment in op.operands.values()]
        if (
            [op.name for op in loads] != ["TLOAD"]
            or _place(loads[0]) != _place(store)
            or loads[0].result.type != tile.type
            or work.index(loads[0]) > work.index(store)
            or tile.dtype != segment.dtype
            or _counter(loop) in steering
            or not elements_written(store, inner)
        ):
            return None
        first = loads[0]
        is_fixed = steering <= {_counter(each) for each in (*around, *inner) if each.name == "loop"}
        if (
            segment.name in self._fresh
            and is_fixed
            and (stored := elements_written(store, (*around, *inner)))
        ):
            first = Op("TEXPANDS", first.results, {}, {"scalar": 0}, at=first.at)
            self.covered |= {segment.name} if stored == segment.type.elements else set()
        last = Value(f"{tile.name}.last", tile.type, tile.written)
        body = Block(tuple(op for op in work if op not in (store, loads[0])), first.results, (tile,))
        carrying = replace(loop, results=(last,), operands={"x0": first.result}, blocks=(body,))
        ops: tuple[Op, ...] = first, carrying, replace(store, operands={"a": last, "into": segment})
        text = f"innermost, so that each tile of %{segment.written} stays in the scratchpad"
        self.notes.append(Note("loop", loop.at.line, "loop", text))
        once = {**loop.attributes, "count": 1, "counter": f"{_counter(loop)}.once", "stages": None}
        for outer in reversed(inner or [replace(loop, attributes=once)]):
            ops = (replace(outer, blocks=(Block(ops),)),)
        return ops[0]


def _nest(loop: Op) -> tuple[list[Op], list[Op]]:
    """The loops that each end the one before, and all else within them. Nothing, if one is not plain."""
    nest, work = [], [loop]
    while work and work[-1].name == "loop":
        nest.append(work.pop())
        count = nest[-1].attributes["count"]
        if nest[-1].results or nest[-1].limits or not isinstance(count, int) or count < 1:
            return [], []
        # What stands before an inner loop will be repeated for each of its iterations.
        if any(
            op.name not in ("TLOAD", "TTRANS") or ("from" in op.operands and _is_written(op, loop))
            for op in work
        ):
            return [], []
        work += [op for op in nest[-1].blocks[0].ops if op.name not in _IDLE]
    return nest, work


def elements_written(store: Op, loops: Sequence[Op]) -> int:
    """How many elements it writes in those loops, if it surely writes none of them twice; else 0."""
    terms = split(store.attributes["offset"])[1]
    steps = {atom.name: factor for atom, factor in terms if atom.kind == "counter"}
    hidden = names_in(tuple(atom.arguments for atom, _ in terms))
    axes = list(zip(store.attributes["extent"], store.attributes["strides"], strict=True))
    for loop in loops:
        if loop.name != "loop" or not isinstance(loop.attributes["count"], int) or _counter(loop) in hidden:
            return 0
        axes.append((loop.attributes["count"], steps.get(_counter(loop), 0)))
    return 0 if may_overlap(axes) else math.prod(count for count, _ in axes)


def _is_on_tiles(op: Op) -> bool:
    """So no scalar comes from it."""
    return op.name.isupper() and not op.attributes.get("sizes")


def _is_written(load: Op, loop: Op) -> bool:
    return any(op.operands.get("into") == load.operands["from"] for op in walk([loop]))


def _place(op: Op) -> list[object]:
    return [op.attributes[key] for key in ("offset", "strides", "extent")]


def _counter(loop: Op) -> str:
    return str(loop.attributes["counter"])
