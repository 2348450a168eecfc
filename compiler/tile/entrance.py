"""Takes a run of a program's own tile operations as one stage, without cutting them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tilewright.compiler.plan.array_mapping import is_depthwise
from tilewright.compiler.plan.stages import BrokenChain
from tilewright.compiler.tile.boxes import regular
from tilewright.compiler.tile.builder import StageBuilder, placement, tile_of
from tilewright.compiler.tile.moves import accessed
from tilewright.compiler.tile.vector import MOST_ELEMENTS
from tilewright.isa.dtypes import FLOATS
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Op, Type, Value
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX, POOLS, tile_name
from tilewright.isa.pto.requantizing import UNSCALED
from tilewright.isa.pto.scalars import Number

_LOADS = ("view", "read")


def fits_as_tile(op: Op, machine: Machine) -> bool:
    """Whether instructions can take it whole. Whether its neighbours leave it room is found out later."""
    if op.name not in (*ELEMENTWISE, *MATRIX, *POOLS, *_LOADS, "write", "segment", "shape_check"):
        return False
    operands = (
        []
        if op.name in _LOADS
        else [value for role, value in op.operands.items() if role not in ("into", "sums")]
    )
    tiles, arch = [*operands, *op.results], machine.arch
    if op.name in (*MATRIX, *POOLS) and (op.result.shape[0] > 1 or "x_low" in op.operands):
        return False
    return (
        (op.name not in MATRIX or math.prod(op.result.shape[:-1]) <= arch.accumulator_rows)
        and all(0 < len(tile.shape) and max(tile.shape) <= MOST_ELEMENTS for tile in tiles)
        and sum(tile.type.bytes for tile in tiles) <= arch.sram_bytes
        and min(op.attributes.get("strides", ()), default=0) >= 0
    )


def enter_tiles(builder: StageBuilder) -> None:
    _Run(builder).emit()


class _Run:
    def __init__(self, builder: StageBuilder) -> None:
        self._b = builder
        #: By tensor and shape, the tile that has all of its elements.
        self._tiles: dict[str, dict[tuple[int, ...], Value]] = {}
        self._own: set[str] = set()
        self._uses = Counter(self._name(v) for op in builder.stage.ops for v in op.operands.values())
        self._leaving = set(map(self._name, builder.stage.made))
        self._product: Op | None = None

    def _name(self, value: Value) -> str:
        return self._b.region(value).tensor.name

    def emit(self) -> None:
        b = self._b
        for op in self._in_order(self._hastened(b.stage.ops)) if b.options.pipelining else b.stage.ops:
            b.at = op.at
            if op.name == "shape_check":
                limits = tuple(replace(limit, number=self._scalar(op, limit.number)) for limit in op.limits)
                b.append(replace(op, operands={}, limits=limits))
            elif op.name == "write":
                tile = self._tile(op.operands["x"], op)
                b.store(tile, regular(accessed(b, op)), op.layer, self._scalar(op, op.attributes["offset"]))
                self._tiles.pop(self._name(op.operands["into"]), None)
            else:
                tile = self._make(op)
                self._tiles[self._name(op.result)] = {tile.shape: tile}
                self._own.add(self._name(op.result))
                if self._name(op.result) in self._leaving:
                    b.store(tile, b.region(op.result), op.layer)

    def _make(self, op: Op) -> Value:
        b, whole = self._b, self._b.region(op.result)
        result = tile_of(whole) if b.stage.depth or b.stage.core is not None else whole
        if op.name in _LOADS:
            region, offset = regular(accessed(b, op)), self._scalar(op, op.attributes["offset"])
            hints = {key: op.attributes[key] for key in ("stages", "hinted_at") if key in op.attributes}
            return b.emit(
                "TLOAD", result, {"from": region.tensor}, placement(region, offset) | hints, op.layer
            )
        if op.name == "segment":
            return b.emit(
                "TEXPANDS", result, {}, {"scalar": self._scalar(op, op.attributes["fill"])}, op.layer
            )
        # Constants come first, so that they load as one row.
        roles = sorted(op.operands, key=lambda role: not b.is_constant(op.operands[role]) or role == "x")
        tiles = {role: self._tile(op.operands[role], op) for role in roles}
        name, attributes = tile_name(op), dict(op.attributes)
        if "padding" in attributes:
            attributes["padding"] = attributes["padding"][:2]
        if op.name in MATRIX:
            name = "tw.depthwise" if self._is_depthwise(op) else name
            self._check_chain(op)
        return b.emit(name, result, {role: tiles[role] for role in op.operands}, attributes, op.layer)

    def _tile(self, value: Value, user: Op) -> Value:
        b, name = self._b, self._name(value)
        forms = self._tiles.setdefault(name, {})
        if value.shape not in forms and name in self._own:
            source = next(iter(forms.values()))
            forms[value.shape] = b.emit(
                "tw.reshape", Type(value.shape, value.dtype, "tile"), {"x": source}, {}, user.layer
            )
        elif value.shape not in forms:
            whole = b.region(value)
            forms[value.shape] = b.emit(
                "TLOAD", tile_of(whole), {"from": whole.tensor}, placement(whole), user.layer
            )
        return forms[value.shape]

    def _scalar(self, op: Op, number: Number) -> Number:
        return (
            self._b.scalar(op, number, self._tile(op.operands["at"], op)) if "at" in op.operands else number
        )

    def _is_depthwise(self, op: Op) -> bool:
        return op.operands["x"].dtype not in FLOATS and is_depthwise(self._b.machine, self._b.options, op)

    def _check_chain(self, op: Op) -> None:
        """The accumulator holds one group of columns, from one matrix instruction to the next."""
        last, self._product = self._product, op
        if "sums" not in op.operands:
            return
        name, raw = (
            self._name(op.operands["sums"]),
            {"low": -math.inf, "high": math.inf} if op.name[0] == "f" else UNSCALED,
        )
        if not (
            last
            and self._name(last.result) == name
            and last.result.shape == op.result.shape
            and self._uses[name] == 1
            and name not in self._leaving
            and last.operands.keys() <= {"x", "w", "sums"}
            and all(last.attributes.get(key, value) == value for key, value in raw.items())
            and op.result.shape[-1] <= self._b.machine.arch.cols
            and all(self._is_depthwise(each) or each.attributes.get("groups", 1) == 1 for each in (last, op))
            and op.attributes.get("sums_shift", 0) in (0, 8)
        ):
            raise BrokenChain

    def _hastened(self, ops: Sequence[Op]) -> list[Op]:
        """Vector work that a product does not need goes after it, and so overlaps it."""
        ordered: list[Op] = []
        start = 0
        for op in ops:
            if op.name in MATRIX and "sums" not in op.operands:
                needed, before, after = set(map(self._name, op.operands.values())), [op], []
                for each in reversed(ordered[start:]):
                    if each.name in _LOADS or self._name(each.result) in needed:
                        needed |= set(map(self._name, each.operands.values()))
                        before.append(each)
                    else:
                        after.append(each)
                waits = any(each.name not in _LOADS for each in before[1:])
                ordered[start:] = [*before[::-1], *after[::-1]] if waits else [*ordered[start:], op]
            else:
                ordered.append(op)
            start = len(ordered) if op.name in MATRIX or not op.results else start
        return ordered

    def _in_order(self, ops: Sequence[Op]) -> list[Op]:
        """A product of loaded tiles goes before one that waits for the vector unit, and so overlaps that."""
        makers = {self._name(op.result): op for op in ops if op.results}
        ordered: list[Op] = []
        places: dict[Op, int] = {}
        waiting = None
        for op in ops:
            sources = [makers.get(self._name(value)) for value in op.operands.values()]
            if op.name in MATRIX and waiting is not None:
                late = [each for each in dict.fromkeys(sources) if each and places[each] >= waiting]
                steady = not any(
                    self._b.is_changing(v) for each in (op, *late) for v in each.operands.values()
                )
                if steady and all(each.name in _LOADS and "at" not in each.operands for each in late):
                    rest = [each for each in ordered[waiting:] if each not in late]
                    ordered[waiting:] = [*late, op, *rest]
                    places |= {each: at for at, each in enumerate(ordered[waiting:], waiting)}
                    waiting = None
                    continue
            if op.name in MATRIX:
                computed = any(each and each.name not in _LOADS for each in sources)
                waiting = len(ordered) if computed and "sums" not in op.operands else None
            # Nothing may be loaded before the check of its place.
            waiting = None if op.name == "shape_check" else waiting
            places[op] = len(ordered)
            ordered.append(op)
        return ordered
