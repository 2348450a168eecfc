"""Tiles for operations that only move data, or fill a tensor."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tilewright.compiler.plan.in_place import within
from tilewright.compiler.plan.stages import whole_region
from tilewright.compiler.tile.boxes import Box, innermost_first, regular
from tilewright.compiler.tile.builder import StageBuilder, placement, sub_region, tile_of
from tilewright.compiler.tile.staging import staging
from tilewright.compiler.tile.vector import tile_elements
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.ir import Op, Region, Type
from tilewright.isa.pto.scalars import Number


def tile_move(builder: StageBuilder) -> None:
    (op,) = builder.stage.ops
    # A result that is part of another is an `assemble`, whose own parts are regions of that too.
    home, result = builder.region(op.result), whole_region(op.result)
    pairs = list(_COPIES[op.name](builder, op, result))
    for source, target in pairs:
        if regular(source) != regular(target := _placed(target, home)):
            _copy(builder, source, target)
    if op.attributes.get("fill") is not None:
        for gap in _uncovered(_coverage(result, [target for _, target in pairs])):
            _fill(builder, sub_region(home, gap), op.attributes["fill"])


def _placed(part: Region, home: Region) -> Region:
    placed = (
        replace(part, tensor=home.tensor)
        if home.tensor.type.elements == math.prod(home.shape)
        else within(part, home)
    )
    assert placed is not None
    return placed


def tile_segment(builder: StageBuilder) -> None:
    (op,) = builder.stage.ops
    if "fill" in op.attributes:
        _fill(builder, builder.region(op.result), builder.scalar(op, op.attributes["fill"]))


def tile_access(builder: StageBuilder) -> None:
    (op,) = builder.stage.ops
    dense = builder.region(op.results[0] if op.results else op.operands["x"])
    shift = builder.scalar(op, op.attributes["offset"])
    if op.results:
        _copy(builder, accessed(builder, op), dense, shifts=(shift, 0))
    else:
        _copy(builder, dense, accessed(builder, op), shifts=(0, shift))


def accessed(builder: StageBuilder, op: Op) -> Region:
    """What a `view`, `read` or `write` names, but for its offset. It may see the tensor as another type."""
    moved, role = (
        op.results[0] if op.results else op.operands["x"],
        {"view": "x", "read": "from", "write": "into"}[op.name],
    )
    memory = builder.region(op.operands[role]).tensor
    if memory.dtype != moved.dtype:
        memory = replace(memory, type=Type((memory.type.bytes // item_bytes(moved.dtype),), moved.dtype))
    return Region(memory, 0, moved.shape, tuple(op.attributes["strides"]))


def _copy(
    builder: StageBuilder, source: Region, target: Region, shifts: tuple[Number, Number] = (0, 0)
) -> None:
    layer = builder.stage.ops[0].layer

    def copy(box: Box) -> None:
        part = sub_region(source, box)
        if shifts[0] == 0:
            tile = builder.load("x", part, layer)
        else:
            tile = builder.emit(
                "TLOAD", tile_of(part), {"from": part.tensor}, placement(part, shifts[0]), layer
            )
        if sizes:
            tile = builder.emit("tw.reinterpret", tile.type, {"a": tile}, {}, layer)
        builder.store(tile, sub_region(target, box), layer, shifts[1])

    is_direct = builder.is_resident(source.tensor) or builder.is_resident(target.tensor)
    # An instruction cannot step backwards, so each index of such an axis is a tile of its own.
    forwards = tuple(
        1 if min(steps) < 0 else size
        for size, *steps in zip(target.shape, source.strides, target.strides, strict=True)
    )
    sizes = _sizes_to_rearrange(builder, source, target) if forwards == target.shape else None
    builder.each_box(target.shape, sizes or _tile_sizes(builder, forwards, target, is_direct), copy)


def _sizes_to_rearrange(builder: StageBuilder, source: Region, target: Region) -> tuple[int, ...] | None:
    """If the bus would move the copy in crumbs: tiles with long rows each way, for the lanes to turn."""
    arch, dtype, shape = builder.machine.arch, target.tensor.dtype, target.shape
    size, on_chip = item_bytes(dtype), all(builder.is_resident(each.tensor) for each in (source, target))
    if "tw.transpose" not in builder.machine.selection or on_chip or builder.is_constant(source.tensor):
        return None
    inner_first = [
        sorted((axis for axis in range(len(shape)) if shape[axis] > 1), key=each.strides.__getitem__)
        for each in (target, source)
    ]
    written, copied = (_run(inner_first[0], *regions) for regions in ((target,), (target, source)))
    if written == copied or copied * size >= arch.bus_bytes or source.tensor.dtype != dtype:
        return None
    # Both sides grow in turn, each along its own rows.
    sizes, room = [1] * len(shape), tile_elements(builder, 1)
    while growing := [
        own[0] for axes in inner_first if (own := [at for at in axes if sizes[at] < shape[at]])
    ]:
        wider = list(sizes)
        axis = min(growing, key=sizes.__getitem__)
        wider[axis] = min(2 * sizes[axis], shape[axis])
        if staging(wider, source.strides, dtype, arch).bytes + math.prod(wider) * size > room:
            break
        sizes = wider
    return tuple(sizes)


def _run(axes: Sequence[int], *regions: Region) -> int:
    """The elements that are adjacent in all the regions, along those axes."""
    run = 1
    for axis in axes:
        if any(region.strides[axis] != run for region in regions):
            break
        run *= regions[0].shape[axis]
    return run


def _fill(builder: StageBuilder, target: Region, bits: Number) -> None:
    layer = builder.stage.ops[0].layer

    def fill(box: Box) -> None:
        part = sub_region(target, box)
        result = tile_of(part) if builder.is_changing(part.tensor) else part
        builder.store(builder.emit("TEXPANDS", result, {}, {"scalar": bits}, layer), part, layer)

    builder.each_box(
        target.shape, _tile_sizes(builder, target.shape, target, builder.is_resident(target.tensor)), fill
    )


def _tile_sizes(
    builder: StageBuilder, shape: tuple[int, ...], target: Region, is_direct: bool
) -> tuple[int, ...]:
    # Twice the size, because copies and fills each have their own tiles.
    return innermost_first(
        shape, tile_elements(builder, 0 if is_direct else 2 * item_bytes(target.tensor.dtype))
    )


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
