"""Tiles for operations that only move data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tilewright.compiler.tile.boxes import Box, boxes, innermost_first
from tilewright.compiler.tile.builder import StageBuilder, sub_region
from tilewright.compiler.tile.vector import tile_elements
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.ir import Op, Region


def tile_move(builder: StageBuilder) -> None:
    (op,) = builder.stage.ops
    result, size = builder.region(op.result), item_bytes(op.result.dtype)
    pairs = list(_COPIES[op.name](builder, op, result))
    for source, target in pairs:
        direct = builder.is_resident(source.tensor) or builder.is_resident(target.tensor)
        for box in move_tiles(builder, target, 0 if direct else size):
            builder.store(
                builder.load("x", sub_region(source, box), op.layer), sub_region(target, box), op.layer
            )
    if op.attributes.get("fill") is not None:
        for gap in _uncovered(_coverage(result, [target for _, target in pairs])):
            target = sub_region(result, gap)
            for box in move_tiles(builder, target, 0 if builder.is_resident(op.result) else size):
                part = sub_region(target, box)
                builder.store(
                    builder.emit("TEXPANDS", part, {}, {"scalar": op.attributes["fill"]}, op.layer),
                    part,
                    op.layer,
                )


def move_tiles(builder: StageBuilder, region: Region, bytes_per_element: int) -> Iterator[Box]:
    # Twice the size, because copies and fills each have their own tiles.
    return boxes(region.shape, innermost_first(region.shape, tile_elements(builder, 2 * bytes_per_element)))


def _bitcast(builder: StageBuilder, op: Op, result: Region) -> Iterator[tuple[Region, Region]]:
    source = builder.region(op.operands["x"]).tensor
    yield replace(result, tensor=replace(source, type=op.result.type)), result


def _view(builder: StageBuilder, op: Op, result: Region) -> Iterator[tuple[Region, Region]]:
    source = builder.region(op.operands["x"]).tensor
    yield Region(source, op.attributes["offset"], result.shape, tuple(op.attributes["strides"])), result


def _assemble(builder: StageBuilder, op: Op, result: Region) -> Iterator[tuple[Region, Region]]:
    for index, (offset, strides) in enumerate(
        zip(op.attributes["offsets"], op.attributes["strides"], strict=True)
    ):
        source = builder.region(op.operands[f"x{index}"])
        yield source, Region(result.tensor, offset, source.shape, tuple(strides))


def _take(builder: StageBuilder, op: Op, result: Region) -> Iterator[tuple[Region, Region]]:
    axis, source = op.attributes["axis"], builder.region(op.operands["x"])

    def along(region: Region, first: int, step: int, count: int) -> Region:
        def with_axis(values: tuple[int, ...], value: int) -> tuple[int, ...]:
            return (*values[:axis], value, *values[axis + 1 :])

        stride = region.strides[axis]
        shape, strides = with_axis(region.shape, count), with_axis(region.strides, stride * step)
        return replace(region, offset=region.offset + first * stride, shape=shape, strides=strides)

    indices = list(op.attributes["indices"])
    # Resizing repeats its pattern, so every `period`-th index often makes one long run.
    period = min(range(1, 9), key=lambda p: sum(len(_runs(indices[phase::p])) for phase in range(p)))
    for phase in range(period):
        for position, step, count in _runs(indices[phase::period]):
            first = phase + position * period
            yield along(source, indices[first], step, count), along(result, first, period, count)


def _runs(indices: Sequence[int]) -> list[tuple[int, int, int]]:
    """Arithmetic progressions that cover the list, each as its position, step and length."""
    runs, position = [], 0
    while position < len(indices):
        step = indices[position + 1] - indices[position] if position + 1 < len(indices) else 0
        count = 1
        while (
            position + count < len(indices) and indices[position + count] == indices[position] + count * step
        ):
            count += 1
        runs.append((position, step, count))
        position += count
    return runs


def _coverage(whole: Region, parts: list[Region]) -> Array:
    covered = np.zeros(whole.shape, bool)
    for part in parts:
        np.ndarray(part.shape, bool, covered, part.offset, part.strides)[...] = True
    return covered


def _uncovered(covered: Array) -> Iterator[Box]:
    """Boxes that together hold exactly the false elements."""
    if not covered.any():
        yield tuple(map(range, covered.shape))
    elif not covered.all():
        rows = covered.reshape(len(covered), -1)
        cuts = [0, *(np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1).tolist(), len(covered)]
        for start, stop in pairwise(cuts):
            yield from ((range(start, stop), *box) for box in _uncovered(covered[start]))


_COPIES = {"bitcast": _bitcast, "view": _view, "take": _take, "assemble": _assemble}
