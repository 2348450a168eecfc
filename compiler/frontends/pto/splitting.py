"""Splits the tiles of a loop's products where they leave the scratchpad no room to pipeline.

The work on a tile's rows is the same for each, and so is that on its columns. So a run of operations from
which no value escapes can be done in pieces, with the loops within it: its sums then stay in the scratchpad.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from tilewright.compiler.frontends.pto.interchange import elements_written
from tilewright.compiler.notes import Note
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import Architecture
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import FLOATS, Block, Function, Op, Value, walk
from tilewright.isa.pto.scalars import Atom, Number, Scalar, names_in, weighted_sum
from tilewright.isa.pto.signature import signatures

#: The share of the scratchpad for one product's sums, and for its factors. Each is there twice at a time.
_SHARE = 1 / 4
_PRODUCTS = ("TMATMUL", "TMATMUL_BIAS", "TMATMUL_ACC")
_MOVES = ("TLOAD", "TSTORE")

Axis = tuple[str, int]
_WHOLE: Axis = ("", 0)


def split_tiles(program: Function, arch: Architecture) -> tuple[Function, list[Note]]:
    """Values outside any body stay whole, since `verify` compares them."""
    if not arch.floats and any(x.dtype in FLOATS for op in walk(program.ops) for x in op.results):
        # The host may have work, and cannot do it in a loop of pieces.
        return program, []
    splitter = _Splitter(arch)
    return replace(program, ops=tuple(map(splitter.within, program.ops))), splitter.notes


class _Splitter:
    def __init__(self, arch: Architecture) -> None:
        self._room, self._grain = int(arch.sram_bytes * _SHARE), max(arch.rows, arch.cols)
        self._numbers = count()
        self.notes: list[Note] = []

    def within(self, op: Op) -> Op:
        blocks = tuple(replace(block, ops=tuple(self._body(block))) for block in op.blocks)
        return replace(op, blocks=blocks) if op.name in ("loop", "if") else op

    def _body(self, block: Block) -> Iterator[Op]:
        for run, is_closed in _runs([self.within(op) for op in self._deepened(block.ops)], block.yields):
            yield from self._shallow(self._narrow(run) if is_closed else run, block.yields)

    def _deepened(self, ops: Sequence[Op]) -> Iterator[Op]:
        """A loop that only sums float products along their depth, from zero, becomes one deep product.

        Floats are added in a fixed order, and the array cannot start from sums in the scratchpad.
        """
        zeros = set()
        for op in ops:
            if (
                op.name == "TEXPANDS"
                and op.attributes["scalar"] == 0
                and str(op.attributes["scalar"])[0] != "-"
            ):
                zeros.add(op.result.name)
            carried = [value.name for value in op.operands.values()]
            if (
                op.name == "loop"
                and len(carried) == 1
                and carried[0] in zeros
                and (deep := _as_one_product(op))
            ):
                self.notes.append(
                    Note("loop", op.at.line, "loop", "one product, as deep as all its iterations")
                )
                yield from deep
            else:
                yield op

    def _narrow(self, run: list[Op]) -> list[Op]:
        """In pieces of rows or of columns, and those again, until the tiles fit."""
        large = next((op for op in walk(run) if op.name in _PRODUCTS and self._limits(op)), None)
        for axis, most in self._limits(large) if large else ():
            assert large
            size = large.result.shape[axis]
            if (piece := self._piece(size, most)) < size and (
                cut := _Axes(run).of((large.result.name, axis))
            ):
                self._note(large, f"{('rows', 'columns')[axis]} in pieces of {piece}")
                return self._in_pieces(run, cut, size, piece, kept=self._room // (2 - axis))
        return run

    def _limits(self, product: Op) -> list[tuple[int, int]]:
        """The axes of its result that should be cut, the best first, each with the longest piece."""
        shape, limits = product.result.shape, []
        if product.result.type.bytes > self._room:
            most = self._room // item_bytes(product.result.dtype)
            # No piece is made narrower than a square of the same bytes, while the other axis is longer.
            for axis in sorted((1, 0), key=lambda axis: -shape[axis]):
                limits.append((axis, max(most // shape[1 - axis], min(shape[1 - axis], math.isqrt(most)))))
        # Where the depth stays whole, the rows stay in the scratchpad while the columns pass.
        for axis, factor in enumerate(product.operands[role] for role in "ab"):
            if (factor.dtype in FLOATS or "c" not in product.operands) and factor.type.bytes > (
                room := self._room // (1 + axis)
            ):
                limits.append((axis, room * shape[axis] // factor.type.bytes))
        return limits

    def _in_pieces(self, run: list[Op], cut: set[Axis], size: int, piece: int, kept: int) -> list[Op]:
        """What is the same for all pieces is done once before them, if it has at most `kept` bytes."""
        written = {op.operands["into"].name for op in walk(run) if "into" in op.operands}
        varying, before, body = {name for name, _ in cut} | written, list[Op](), list[Op]()
        for op in run:
            varies = (
                op.blocks
                or op.name == "let"
                or any(one.type.bytes > kept for one in op.results)
                or varying & {*_used(op), *(one.name for one in op.results)}
            )
            varying |= {value.name for value in op.results if varies}
            (body if varies else before).append(op)
        counter = Atom("counter", 0, size // piece - 1, f"piece.{next(self._numbers)}")
        inner = _cut(body, cut, weighted_sum((Scalar.of(counter), piece)), piece)
        given = {"count": size // piece, "counter": counter.name, "parallel": False, "stages": 0}
        loop = self.within(Op("loop", (), {}, given, at=body[0].at, blocks=(Block(tuple(inner)),)))
        rest = _cut(body, cut, size - size % piece, size % piece) if size % piece else []
        return [*before, loop, *self._body(Block(tuple(rest)))]

    def _shallow(self, run: list[Op], yields: Sequence[Value]) -> list[Op]:
        """An integer product of deep tiles that are loaded for it alone becomes a chain of shallow ones."""
        uses = Counter([*(name for op in run for name in _used(op)), *(value.name for value in yields)])
        for at, op in enumerate(run):
            factors = [op.operands[role] for role in "ab"] if op.name in _PRODUCTS else []
            held = sum(value.type.bytes for value in factors)
            if held < self._room * 7 / 8 or factors[0].dtype in FLOATS or op.result.type.bytes > self._room:
                continue
            depth, wanted, feeding = factors[0].shape[1], {value.name for value in factors}, list[Op]()
            for earlier in reversed(run[:at]):
                if any("into" in each.operands for each in walk([earlier])):
                    break
                if earlier.name in ("TLOAD", "TTRANS") and earlier.result.name in wanted:
                    wanted |= {earlier.operands["a"].name} if earlier.name == "TTRANS" else set()
                    feeding.insert(0, earlier)
            cut = _Axes([*feeding, op], deep=True).of((factors[0].name, 1))
            piece = self._piece(depth, self._room // 2 * depth // held)
            if cut and piece < depth and not _converts(op) and all(uses[name] == 1 for name in wanted):
                self._note(op, f"depth in pieces of {piece}")
                chain = _cut([*feeding, op], cut, 0, piece)
                more = replace(
                    op, name="TMATMUL_ACC", operands={"c": op.result, "a": factors[0], "b": factors[1]}
                )
                for start in range(piece, depth, piece):
                    chain += _cut([*feeding, more], cut, start, min(piece, depth - start))
                first = [earlier for earlier in run[:at] if earlier not in feeding]
                return [*first, *chain, *self._shallow(run[at + 1 :], yields)]
        return run

    def _piece(self, size: int, most: int) -> int:
        """Of the fewest pieces, in whole passes of the array; or of one more, if they are then equal."""
        grains, most = ceil_div(size, self._grain), max(most // self._grain, 1)
        fewest = ceil_div(grains, most)
        pieces = fewest + 1 if grains % fewest and not grains % (fewest + 1) else fewest
        return ceil_div(grains, pieces) * self._grain

    def _note(self, op: Op, text: str) -> None:
        self.notes.append(Note("lowering", op.at.line, op.name, f"split to fit the scratchpad: {text}"))


class _Axes:
    """Groups the axes of a run's tiles that must be cut alike. `deep` lets a product's depth be cut."""

    def __init__(self, run: Sequence[Op], *, deep: bool = False) -> None:
        self._ops, self._groups, self._deep = list(walk(run)), dict[Axis, set[Axis]](), deep
        made = {value.name for op in self._ops for value in _made(op)}
        for op in self._ops:
            values = [*op.results, *op.operands.values(), *(x for block in op.blocks for x in block.yields)]
            tiles = [value for value in values if value.type.kind == "tile"]
            is_known = all(len(tile.shape) == 2 for tile in tiles) and self._link(op, tiles)
            for tile in tiles:
                if not is_known or tile.name not in made:
                    self._join(_WHOLE, *((tile.name, axis) for axis in range(len(tile.shape))))

    def _join(self, *axes: Axis) -> None:
        group = set(axes).union(*(self._groups.get(axis, ()) for axis in axes))
        self._groups |= dict.fromkeys(group, group)

    def _link(self, op: Op, tiles: Sequence[Value]) -> bool:
        def link(*axes: tuple[Value, int]) -> None:
            self._join(*((value.name, axis) for value, axis in axes))

        given = op.operands
        if op.name in _PRODUCTS:
            link((op.result, 0), *((given[role], 0) for role in "ac" if role in given))
            link((op.result, 1), *((given[role], 1) for role in ("b", "c", "bias") if role in given))
            self._join((given["a"].name, 1), (given["b"].name, 0), *[_WHOLE] * (not self._deep))
        elif op.name == "TTRANS":
            link((op.result, 0), (given["a"], 1))
            link((op.result, 1), (given["a"], 0))
        elif op.name in ("loop", "if"):
            for at, result in enumerate(op.results):
                alike = [result, *list(given.values())[at : at + 1]]
                alike += [
                    x for block in op.blocks for x in (*block.parameters[at : at + 1], block.yields[at])
                ]
                for axis in (0, 1):
                    link(*((value, axis) for value in alike))
        elif op.name in signatures() and (signatures()[op.name].elementwise or "EXPAND" in op.name):
            for axis in (0, 1):
                link(*((tile, axis) for tile in tiles if tile.shape[axis] == op.result.shape[axis]))
            return "table" not in given
        else:
            return (
                op.name in _MOVES and not op.attributes["sizes"] and op.attributes["extent"] == tiles[0].shape
            )
        return True

    def of(self, axis: Axis) -> set[Axis] | None:
        """The axes that are cut with it, if the pieces then neither repeat work nor see each other's."""
        cut = self._groups[axis]
        tiles = {name for name, _ in cut}
        if _WHOLE in cut or len(tiles) < len(cut):
            return None
        if not self._deep and any(op.name in _PRODUCTS and op.result.name not in tiles for op in self._ops):
            return None
        written = {op.operands["into"] for op in self._ops if "into" in op.operands}
        return cut if all(self._are_apart(segment, cut) for segment in written) else None

    def _are_apart(self, segment: Value, cut: set[Axis]) -> bool:
        """Whether each piece has its own elements of the segment."""
        accesses = [op for op in self._ops if segment in op.operands.values()]
        if any(op.name not in _MOVES for op in accesses):
            return False
        places = {
            (
                *(op.attributes[key] for key in ("offset", "strides", "extent")),
                _moved(op).dtype,
                *((_moved(op).name, axis) in cut for axis in (0, 1)),
            )
            for op in accesses
        }
        made = {value.name for op in self._ops for value in _made(op)}
        (offset, *_, by_rows, by_columns), *others = places
        used = names_in(offset)
        loops = [op for op in self._ops if op.name == "loop" and op.attributes["counter"] in used]
        is_cut = (by_rows or by_columns) and not others and made.isdisjoint({segment.name, *used})
        return bool(is_cut and elements_written(accesses[0], loops))


def _as_one_product(loop: Op) -> list[Op] | None:
    (body,), rounds, counter = loop.blocks, loop.attributes["count"], loop.attributes["counter"]
    *feeding, last = [op for op in body.ops if op.name != "let"] or [loop]
    if not (
        last.name == "TMATMUL_ACC"
        and (last.operands["c"], last.result) == (*body.parameters, *body.yields)
        and last.operands["a"].dtype in FLOATS
        and not _converts(last)
        and isinstance(rounds, int)
        and rounds > 0
        and all(op.name in ("TLOAD", "TTRANS") and not op.limits for op in feeding)
    ):
        return None
    product = replace(
        last, name="TMATMUL", results=loop.results, operands={role: last.operands[role] for role in "ab"}
    )
    depth, cut = (
        last.operands["a"].shape[1],
        _Axes([*feeding, product], deep=True).of((last.operands["a"].name, 1)),
    )
    firsts = []
    for op in feeding:
        if op.name == "TLOAD":
            steps = [
                stride * depth
                for axis, stride in enumerate(op.attributes["strides"])
                if (op.result.name, axis) in (cut or ())
            ]
            first = weighted_sum(
                (op.attributes["offset"], 1),
                (Scalar.of(Atom("counter", 0, rounds - 1, counter)), -sum(steps)),
            )
            if not steps or counter in names_in(first):
                return None
            op = replace(op, attributes={**op.attributes, "offset": first})
        firsts.append(op)
    return _cut([*firsts, product], cut, 0, depth * rounds) if cut else None


def _converts(product: Op) -> bool:
    given = product.attributes
    return bool(given["scale"] is not None or given["shift"] or given["relu"] or given["dtype"])


def _cut(ops: Sequence[Op], cut: set[Axis], start: Number, size: int) -> list[Op]:
    """One piece. Its values keep their names, as those of any other copy of a body do."""

    def part(value: Value) -> Value:
        shape = tuple(size if (value.name, axis) in cut else own for axis, own in enumerate(value.shape))
        return replace(value, type=replace(value.type, shape=shape))

    def changed(op: Op) -> Op:
        given = dict(op.attributes)
        for axis, stride in enumerate(given["strides"] if op.name in _MOVES else ()):
            if (_moved(op).name, axis) in cut:
                given["offset"] = weighted_sum((given["offset"], 1), (start, stride))
                given["extent"] = part(_moved(op)).shape
        if op.name in _PRODUCTS:
            given["macs"] = part(op.operands["a"]).type.elements * part(op.result).shape[1]
        blocks = [
            Block(
                tuple(map(changed, block.ops)),
                tuple(map(part, block.parameters)),
                tuple(map(part, block.yields)),
            )
            for block in op.blocks
        ]
        operands = {role: part(value) for role, value in op.operands.items()}
        return replace(
            op,
            results=tuple(map(part, op.results)),
            operands=operands,
            attributes=given,
            blocks=tuple(blocks),
        )

    return list(map(changed, ops))


def _runs(ops: Sequence[Op], yields: Sequence[Value]) -> Iterator[tuple[list[Op], bool]]:
    """Cuts a body wherever no value is in use, and says of each run whether its values end with it."""
    last = {name: at for at, op in enumerate(ops) for name in _used(op)} | {x.name: len(ops) for x in yields}
    start = end = 0
    for at, op in enumerate(ops):
        end = max([end, *(last.get(value.name, at) for value in op.results)])
        if end <= at or at == len(ops) - 1:
            yield list(ops[start : at + 1]), end <= at
            start = at + 1


def _used(outer: Op) -> Iterator[str]:
    for op in walk([outer]):
        yield from (
            x.name for x in (*op.operands.values(), *(x for block in op.blocks for x in block.yields))
        )
        yield from names_in((*op.attributes.values(), *(limit.number for limit in op.limits)))


def _made(op: Op) -> list[Value]:
    return [*op.results, *(value for block in op.blocks for value in block.parameters)]


def _moved(op: Op) -> Value:
    return op.result if op.results else op.operands["a"]
