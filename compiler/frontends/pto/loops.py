"""Lowers a program's loops: deals them to the cores, unrolls them, and carries their values."""

from collections.abc import Callable, Sequence

from tilewright.compiler.frontends.pto.rule import Operands
from tilewright.compiler.library.emitter import Emitter
from tilewright.isa.pto.ir import Block, Op, Value, ends_early, walk
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX, POOLS
from tilewright.isa.pto.scalars import Number, combine, weighted_sum

#: The primitives that a loop may be unrolled to. Their code is some tens of KiB.
MOST_UNROLLED = 400
#: Copies of a body in a hardware loop, so that its buffers can take turns.
_COPIES = (4, 2, 1)

Lowered = tuple[list[Value], int]


class Loops:
    """`iteration` lowers a body for those carried values. It gives the next ones, and the body's MACs."""

    def __init__(self, emitter: Emitter, iteration: Callable[[Block, Sequence[Value]], Lowered]) -> None:
        self._e, self._iteration = emitter, iteration
        #: What each counter of the source is, in the copy of the body at hand.
        self.counters: dict[str, Number] = {}
        #: How many of the loops around it have one iteration in the source.
        self.straight = 0
        self._sizes: dict[str, int] = {}

    def lower(self, op: Op, operands: Operands) -> Lowered:
        e, count, carried, outer = self._e, op.attributes["count"], list(operands.values()), self._e.hints
        if stages := op.attributes["stages"]:
            self._check_room(op, stages)
            e.hints = {"stages": stages, "hinted_at": op.at}
        cores = e.machine.arch.cores if e.options.sharding and op.attributes["parallel"] and count != 1 else 1
        if cores > 1 and not e.depth:
            cores = min(cores, count) if isinstance(count, int) else cores
            self._note(op, f"parallel, on {cores} cores")
            macs = 0
            for core in range(cores):
                with e.on_core(core):
                    macs += self._run(
                        op, combine("ceil_div", combine("-", count, core), cores), core, cores, []
                    )[1]
            lowered: Lowered = [], macs
        else:
            if cores > 1:
                self._note(op, "on one core, as it stands within a loop or an `if`")
            lowered = self._run(op, count, 0, 1, carried)
        e.hints = outer
        return lowered

    def _check_room(self, op: Op, stages: int) -> None:
        loaded = sum(inner.result.type.bytes for inner in op.blocks[0].ops if inner.name == "TLOAD")
        if stages * loaded > self._e.machine.arch.sram_bytes:
            problem = f"{stages} stages of this loop's loads need {stages * loaded:,} bytes"
            raise op.at.error(
                f"{problem}, and the scratchpad has {self._e.machine.arch.sram_bytes:,}",
                "ask for fewer stages, or use smaller tiles",
            )

    def _run(self, op: Op, count: Number, first: int, step: int, carried: list[Value]) -> Lowered:
        """The iterations `first + step * n`, for each n below `count`."""
        e = self._e

        def straight(start: Number, length: int, values: list[Value]) -> Lowered:
            macs = 0
            for n in range(length):
                self.counters[op.attributes["counter"]] = weighted_sum((first + n * step, 1), (start, step))
                values, more = self._iteration(op.blocks[0], values)
                macs += more
            return values, macs

        if ends_early(op):
            return self._rolled(op, count, lambda n, x: straight(n, 1, x), carried)
        if count in (0, 1):
            self._note(op, "straight, for an iteration whose shapes are its own")
            self.straight += 1
            lowered = straight(0, count, carried)
            self.straight -= 1
            return lowered
        size = (
            self._size(op, lambda index: straight(index, 1, carried), count)
            if e.options.unrolling
            else MOST_UNROLLED
        )
        if (
            isinstance(count, int)
            and size * count <= MOST_UNROLLED
            and (unrolled := self._attempt(count, straight, carried))
        ):
            self._note(op, f"unrolled, {count:,} iterations, which overlap as their buffers take turns")
            return unrolled
        copies = op.attributes["stages"] or next(
            n for n in _COPIES if n * size <= MOST_UNROLLED // 2 or n == 1
        )
        if not isinstance(count, int):
            # Only a division by a power of two is quick.
            copies = 1 << (copies - 1).bit_length()
        if copies > 1:
            self._note(op, f"unrolled {copies} times, so that its buffers take turns")
        rounds, rest = combine("/", count, copies), combine("%", count, copies) if copies > 1 else 0
        carried, macs = self._rolled(
            op, rounds, lambda n, x: straight(combine("*", n, copies), copies, x), carried
        )
        done = combine("*", rounds, copies)
        if isinstance(rest, int):
            carried, more = straight(done, rest, carried)
            return carried, macs + more
        return self._rolled(op, rest, lambda n, x: straight(combine("+", done, n), 1, x), carried)

    def _size(self, op: Op, lower: Callable[[Number], object], count: Number) -> int:
        """The primitives of one iteration. One that works on whole tensors is never copied."""
        e, name = self._e, op.attributes["counter"]
        if name not in self._sizes:
            start, notes = len(e.ops), dict(e.notes)
            with e.loop(count) as index:
                lower(index)
            ops = list(walk(e.ops[-1:]))
            computes = any(not one.on_tiles and one.name in (*ELEMENTWISE, *MATRIX, *POOLS) for one in ops)
            self._sizes[name] = MOST_UNROLLED if computes else max(_length(ops) - 1, 1)
            e.take_back(start)
            e.notes = notes
        return self._sizes[name]

    def _attempt(
        self, count: int, straight: Callable[[Number, int, list[Value]], Lowered], values: list[Value]
    ) -> Lowered | None:
        """Loops within it may unroll too, once its counter is known, and so outgrow the limit."""
        e, macs = self._e, 0
        start, notes = len(e.ops), dict(e.notes)
        for n in range(count):
            values, more = straight(n, 1, values)
            macs += more
            if _length(list(walk(e.ops[start:]))) > MOST_UNROLLED:
                e.take_back(start)
                e.notes = notes
                return None
        return values, macs

    def _rolled(
        self, op: Op, count: Number, body: Callable[[Number, list[Value]], Lowered], firsts: list[Value]
    ) -> Lowered:
        e = self._e
        is_counted = isinstance(count, int) and not ends_early(op)
        if count in (0, 1) and is_counted:
            return body(0, firsts) if count else (firsts, 0)

        def write(x: Value, position: int, into: Value | None = None) -> Value:
            e.at, e.subject, e.on_tiles = op.at, "carry", op.results[position].type.kind == "tile"
            into = into or e.variable(x.shape, x.dtype)
            e.write(x, into)
            return into

        carried = [write(first, position) for position, first in enumerate(firsts)]
        e.at, e.subject = op.at, "loop"
        with e.loop(count) as index:
            nexts, macs = body(index, carried)
            # A value that is a carried one under another name must be saved before any of them changes.
            roots = {value.name: value.name for value in carried}
            for inner in e.ops:
                if inner.name == "reshape" and inner.operands["x"].name in roots:
                    roots[inner.result.name] = roots[inner.operands["x"].name]
            changed = [(at, new) for at, new in enumerate(nexts) if roots.get(new.name) != carried[at].name]
            for at, new in [(at, write(new, at) if new.name in roots else new) for at, new in changed]:
                write(new, at, carried[at])
            e.count_macs(0 if is_counted else macs)
        return [e.settle(value) for value in carried], macs * count if isinstance(
            count, int
        ) and is_counted else 0

    def _note(self, op: Op, text: str) -> None:
        self._e.at, self._e.subject = op.at, "loop"
        self._e.note("loop", text)


def _length(ops: Sequence[Op]) -> int:
    return sum(op.name != "reshape" for op in ops)
