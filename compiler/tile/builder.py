"""Emits the tile operations of one stage."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import MemoryPlan, granule_bytes
from tilewright.compiler.plan.stages import Part, Stage, Staged
from tilewright.compiler.tile.boxes import Box, box_shape, broadcast_box, pieces, whole_box
from tilewright.compiler.tile.rolling import differences, moved, steps_alike
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import SCALAR, Block, Op, Region, Type, Value
from tilewright.isa.pto.operations import tile_name
from tilewright.isa.pto.scalars import HIGHEST, LOWEST, Atom, Number, Scalar, split, weighted_sum

Item = TypeVar("Item")

#: A stage of more operations than this gets loops, if each spares this many.
_MOST_UNROLLED, _LEAST_ROLLED = 1200, 96
#: Iterations that may be peeled, in search of a run of like ones.
_MOST_PEELED = 8


@dataclass(frozen=True)
class Epilogue:
    """What each element of a stage's result costs from its first tile on, in bytes."""

    held: int
    loaded: int
    stored: int
    vector_operations: int


def sub_region(region: Region, box: Box) -> Region:
    offset = sum(axis.start * stride for axis, stride in zip(box, region.strides, strict=True))
    return replace(region, offset=region.offset + offset, shape=box_shape(box))


class StageBuilder:
    """`budget` is the scratchpad bytes that the stage's tiles may take together."""

    def __init__(
        self,
        staged: Staged,
        index: int,
        plan: MemoryPlan,
        machine: Machine,
        options: Options,
        part: Part | None = None,
    ) -> None:
        """A `part` is tried in place of the stage's own."""
        self.has_constants_early = False
        self.stage: Stage = staged.stages[index]
        self._part = part = part or self.stage.part
        self.machine, self.options = machine, options
        self.is_first = index == 0 or bool(part and part.sharers > 1 and part.together == 0)
        self._staged, self._plan, self._index = staged, plan, index
        self._loaded: dict[Hashable, dict[Region, Value]] = {}
        self.sharers = part.sharers if part else 1
        # In a loop, only its address would tell `verify` which element an instruction writes.
        view = staged.views.get(self.stage.result.name) if self.stage.computes else None
        self._rolls = not view or not (view.is_part or view.region.tensor.name in plan.resident)
        self.ops: list[Op] = []
        #: The place in the source for which it emits.
        self.at = self.stage.ops[0].at
        #: How many operations it has emitted, and how often the loops at hand repeat the next.
        self._emitted, self._rounds = 0, 1
        looked_up = (op.operands["table"] for op in self.stage.ops if "table" in op.operands)
        tables = sum(table.type.bytes for table in looked_up if not self.is_resident(table))
        rounding = 2 * sum(len(op.operands) + 1 for op in self.stage.ops) * granule_bytes(machine.arch)
        gap = plan.largest_gap(index, machine.arch)
        self.budget = gap - tables - min(rounding, gap // 4)

    @property
    def share(self) -> Box:
        return self._part.box if self._part else whole_box(self.stage.result.shape)

    def each(self, items: Sequence[Item], emit: Callable[[Item], object], *, rolls: bool = True) -> None:
        """Emits each item, and a long run of like ones as a loop.

        Only a few are looked at, so `items` must lie along one axis and differ in kind only towards its ends.
        """
        outer, position, rolls = self._rounds, 0, rolls and self._rolls
        self._rounds *= len(items)
        while position < len(items):
            start, before = len(self.ops), self._emitted
            emit(items[position])
            position += 1
            size = self._emitted - before
            left = size * (len(items) - position)
            if rolls and position <= _MOST_PEELED and left >= _LEAST_ROLLED and left * outer > _MOST_UNROLLED:
                # The copies let rings of two or three slots come round.
                copies = 1 if any(op.blocks for op in self.ops[start:]) else 6 if size <= 16 else 2
                position += self._roll(items[position:], emit, copies)
        self._rounds = outer

    def _roll(self, items: Sequence[Item], emit: Callable[[Item], object], copies: int) -> int:
        """Gives how many of the items it made a loop of."""
        ops, loaded, emitted = self.ops, self._loaded, self._emitted

        def body(turn: int) -> list[Op]:
            self.ops, self._emitted = [], emitted
            self._loaded = {role: dict(known) for role, known in loaded.items()}
            for item in items[turn * copies : (turn + 1) * copies]:
                emit(item)
            return self.ops

        turns, first = len(items) // copies, body(0)
        size, replaced = (
            self._emitted - emitted,
            [role for role, known in loaded.items() if self._loaded[role] != known],
        )
        steps = differences(first, body(1)) if turns > 2 else None
        while steps is not None and turns > 2 and not steps_alike(first, body(turns - 1), steps, turns - 1):
            turns -= 1 if len(items) // copies - turns < _MOST_PEELED else turns // 2
        self.ops, self._loaded, self._emitted = ops, loaded, emitted
        if steps is None or turns <= 2:
            return 0
        counter = Atom("counter", 0, turns - 1, self._name() + "i")
        given = {"count": turns, "counter": counter.name}
        ops.append(
            Op("loop", (), {}, given, first[0].layer, blocks=(Block(moved(first, iter(steps), counter)),))
        )
        self._emitted += size
        for role in replaced:
            # The tile from before the loop has given up its slot, unless it is one of many that are kept.
            loaded[role] = loaded[role] if len(loaded[role]) > 1 else {}
        return turns * copies

    def each_box(
        self,
        shape: Sequence[int],
        sizes: Sequence[int],
        emit: Callable[[Box], object],
        rolls: Sequence[bool] = (),
    ) -> None:
        """For boxes of those sizes that cover the shape. `rolls` may bar a loop along each axis."""

        def along(box: Box) -> None:
            if (axis := len(box)) == len(shape):
                emit(box)
            else:
                self.each(
                    pieces(shape[axis], sizes[axis]),
                    lambda part: along((*box, part)),
                    rolls=not rolls or rolls[axis],
                )

        along(())

    def in_share(self, box: Box) -> Box:
        return tuple(own[axis.start : axis.stop] for own, axis in zip(self.share, box, strict=True))

    def is_resident(self, value: Value) -> bool:
        return self._staged.storage(value).name in self._plan.resident

    def is_constant(self, value: Value) -> bool:
        return self._staged.storage(value).name in self._staged.function.constants

    def region(self, value: Value, box: Box | None = None) -> Region:
        """Where the box lies."""
        whole = self._staged.view(value).region
        return whole if box is None else sub_region(whole, box)

    def held(self, value: Value, box: Box) -> Region:
        """Which part of the source's tensors it is."""
        return sub_region(self._staged.view(value).held, box)

    def is_changing(self, value: Value) -> bool:
        return self._staged.storage(value).name in self._staged.changing

    def load(self, role: Hashable, region: Region, layer: int, *, keep: bool = False) -> Value:
        """Reuses the role's last tile if it is the same, or with `keep`, any of its earlier ones."""
        known = self._loaded.setdefault(role, {})
        if region not in known or not self.options.load_reuse:
            if not keep:
                known.clear()
            known[region] = self.emit(
                "TLOAD", tile_of(region), {"from": region.tensor}, placement(region), layer
            )
        return known[region]

    def emit(
        self,
        name: str,
        result: Region | Type,
        operands: Mapping[str, Value],
        attributes: Mapping[str, Any],
        layer: int,
    ) -> Value:
        """The result is given as the region of a tensor that it is, or else as a type."""
        tile = Value(self._name(), result if isinstance(result, Type) else tile_of(result))
        self.append(
            Op(
                name,
                (tile,),
                operands,
                attributes,
                layer,
                result if isinstance(result, Region) else None,
                self.at,
            )
        )
        return tile

    def store(
        self, tile: Value, region: Region, layer: int, shift: Number = 0, holds: Region | None = None
    ) -> None:
        holds = None if self.is_changing(region.tensor) else holds or region
        self.append(
            Op(
                "TSTORE",
                (),
                {"a": tile, "into": region.tensor},
                placement(region, shift),
                layer,
                holds,
                self.at,
            )
        )

    def append(self, op: Op) -> None:
        self.ops.append(op)
        self._emitted += 1

    def scalar(self, op: Op, number: Number, at: Value | None = None) -> Number:
        """`number`, with its operand `at` fetched as an `element`. Only the latest of those can be used."""
        if "at" not in op.operands:
            return number
        at = at or self.load("at", self.region(op.operands["at"]), op.layer)
        fetched = Atom("value", LOWEST, HIGHEST, self.emit("element", SCALAR, {"x": at}, {}, op.layer).name)
        constant, terms = split(number)
        return Scalar(
            constant, tuple((fetched if atom.kind == "value" else atom, factor) for atom, factor in terms)
        )

    def _name(self) -> str:
        return f"{self._index}.{self._emitted}"

    def finish(self, box: Box, first: Value | None = None) -> None:
        """Runs the element-wise chain on a box and stores it. `first` is the tile of the operation before."""
        tiles = {} if first is None else {self.stage.ops[0].result.name: first}
        for position, op in enumerate(self.stage.chain):
            operands, self.at = {}, op.at
            for role, value in op.operands.items():
                part = None if role == "table" else broadcast_box(box, value.shape)
                operands[role] = tiles.get(value.name) or self.load(
                    (position, role), self.region(value, part), op.layer
                )
            tiles[op.result.name] = self.emit(
                tile_name(op), self.held(op.result, box), operands, op.attributes, op.layer
            )
        result = self.stage.result
        holds = self.held(result, box) if self._staged.view(result).is_part else None
        self.store(tiles[result.name], self.region(result, box), self.stage.ops[-1].layer, holds=holds)
        self.at = self.stage.ops[0].at

    def epilogue(self) -> Epilogue:
        own = {op.result.name for op in self.stage.ops}
        sides = [
            value
            for op in self.stage.chain
            for role, value in op.operands.items()
            if role != "table" and value.name not in own and not self.is_resident(value)
        ]
        result = self.stage.result
        stored = 0 if self.is_resident(result) else item_bytes(result.dtype)
        between = sum(item_bytes(op.result.dtype) for op in self.stage.ops[:-1])
        loaded = sum(item_bytes(value.dtype) for value in sides if value.shape == result.shape)
        held = between + stored + sum(item_bytes(value.dtype) for value in sides)
        return Epilogue(held, loaded, stored, len(self.stage.chain))

    def does_not_fit(self) -> InputError:
        index, at = self.stage.ops[0].layer, self.stage.ops[0].at
        if at:
            return at.error(
                "this cannot be cut into tiles that fit the scratchpad",
                "shrink its window, or raise sram.kib",
            )
        return InputError(
            f"layer {index} ({self._staged.function.layers[index].op}) cannot be cut into tiles that fit the "
            "scratchpad; raise sram.kib"
        )


def tile_of(region: Region) -> Type:
    return Type(region.shape, region.tensor.dtype, "tile")


def placement(region: Region, shift: Number = 0) -> dict[str, Any]:
    return {"offset": weighted_sum((region.offset, 1), (shift, 1)), "strides": region.strides}
