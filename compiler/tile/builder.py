"""Emits the tile operations of one stage."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import MemoryPlan, granule_bytes
from tilewright.compiler.plan.stages import Stage, Staged
from tilewright.compiler.tile.boxes import Box, box_shape, boxes
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Op, Region, Type, Value, dense_strides
from tilewright.isa.pto.operations import DECLARE, tile_name


@dataclass(frozen=True)
class Ending:
    """What each element of a stage's result costs from its first tile on, in bytes."""

    held: int
    loaded: int
    stored: int
    vector_operations: int


def sub_region(region: Region, box: Box) -> Region:
    offset = sum(axis.start * stride for axis, stride in zip(box, region.strides, strict=True))
    return replace(region, offset=region.offset + offset, shape=box_shape(box))


class StageBuilder:
    """`budget` is the scratchpad bytes that the stage's tiles may take together.

    With `shares`, the builder is for one `core`, which computes its own box of the result.
    """

    def __init__(
        self,
        staged: Staged,
        index: int,
        plan: MemoryPlan,
        machine: Machine,
        options: Options,
        shares: Sequence[Box] = (),
        core: int = 0,
    ) -> None:
        self.stage: Stage = staged.stages[index]
        self.machine, self.options, self.is_first = machine, options, index == 0
        self._staged, self._plan, self._index = staged, plan, index
        self._loaded: dict[Hashable, dict[Region, Value]] = {}
        first = self.stage.ops[0]
        self._shares, self._core, self.sharers = shares, core, max(len(shares), 1)
        made, attributes = ((), {"core": core}) if core else (tuple(map(staged.storage, self.stage.made)), {})
        self.ops = [Op(DECLARE, made, {}, attributes, first.layer, at=first.at)]
        tables = sum(op.operands["table"].type.bytes for op in self.stage.ops if "table" in op.operands)
        rounding = 2 * sum(len(op.operands) + 1 for op in self.stage.ops) * granule_bytes(machine.arch)
        gap = plan.largest_gap(index, machine.arch)
        self.budget = gap - tables - min(rounding, gap // 4)

    @property
    def share(self) -> Box:
        return self._shares[self._core] if self._shares else tuple(map(range, self.stage.result.shape))

    def tiles(self, sizes: tuple[int, ...]) -> Iterator[Box]:
        """Boxes of those sizes that cover the share."""
        return map(self.in_share, boxes(box_shape(self.share), sizes))

    def in_share(self, box: Box) -> Box:
        return tuple(own[axis.start : axis.stop] for own, axis in zip(self.share, box, strict=True))

    def is_resident(self, value: Value) -> bool:
        return self._staged.storage(value).name in self._plan.resident

    def is_constant(self, value: Value) -> bool:
        return self._staged.storage(value).name in self._staged.function.constants

    def region(self, value: Value, box: Box | None = None) -> Region:
        whole = Region(self._staged.storage(value), 0, value.shape, dense_strides(value.shape))
        return whole if box is None else sub_region(whole, box)

    def load(self, role: Hashable, region: Region, layer: int, *, keep: bool = False) -> Value:
        """Reuses the role's last tile if it is the same, or with `keep`, any of its earlier ones."""
        known = self._loaded.setdefault(role, {})
        if region not in known or not self.options.load_reuse:
            if not keep:
                known.clear()
            known[region] = self.emit("TLOAD", region, {"tensor": region.tensor}, placement(region), layer)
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
        kind = result if isinstance(result, Type) else Type(result.shape, result.tensor.dtype, "tile")
        tile = Value(f"{self._index}.{len(self.ops)}" + f".{self._core}" * (self._core > 0), kind)
        holds = result if isinstance(result, Region) and name != "TLOAD" else None
        self.ops.append(Op(name, (tile,), operands, attributes, layer, holds))
        return tile

    def store(self, tile: Value, region: Region, layer: int) -> None:
        self.ops.append(
            Op("TSTORE", (), {"a": tile, "tensor": region.tensor}, placement(region), layer, region)
        )

    def finish(self, box: Box, first: Value | None = None) -> None:
        """Runs the element-wise chain on a box and stores it. `first` is the tile of the operation before."""
        tiles = {} if first is None else {self.stage.ops[0].result.name: first}
        for position, op in enumerate(self.stage.chain):
            operands = {}
            for role, value in op.operands.items():
                part = None if role == "table" else _broadcast(box, value.shape)
                operands[role] = tiles.get(value.name) or self.load(
                    (position, role), self.region(value, part), op.layer
                )
            tiles[op.result.name] = self.emit(
                tile_name(op), self.region(op.result, box), operands, op.attributes, op.layer
            )
        self.store(
            tiles[self.stage.result.name], self.region(self.stage.result, box), self.stage.ops[-1].layer
        )

    def ending(self) -> Ending:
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
        return Ending(held, loaded, stored, len(self.stage.chain))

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


def placement(region: Region) -> dict[str, Any]:
    return {"offset": region.offset, "strides": region.strides}


def _broadcast(box: Box, shape: tuple[int, ...]) -> Box:
    return tuple(range(1) if length == 1 else axis for axis, length in zip(box, shape, strict=True))
