"""Lets the parts of an `assemble` be computed where they belong, so that joining them copies nothing."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tilewright.compiler.plan.stages import Stage, Staged, View, whole_region
from tilewright.compiler.tile.boxes import regular
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import Architecture
from tilewright.isa.pto.ir import Region, Value


def assemble_in_place(staged: Staged, arch: Architecture) -> Staged:
    """The first stage that writes any part then makes the whole."""
    function, views = staged.function, dict[str, View]()
    makers = {stage.result.name: stage for stage in staged.stages if _is_plain(stage)}
    readers: dict[str, list[Stage]] = defaultdict(list)
    for stage in staged.stages:
        for value in stage.operands:
            readers[value.name].append(stage)
    named = {output.storage for layer in function.layers for output in layer.outputs}
    fixed = {value.name for value in (*function.outputs, *staged.aliases.values())}
    fixed |= staged.aliases.keys() | function.alignments.keys() | staged.changing
    for stage in reversed(makers.values()):
        (op, *_), outer = stage.ops, views.get(stage.result.name)
        if op.name != "assemble" or staged.storage(op.result).name in staged.changing:
            continue
        for own, part in zip(_parts(staged, stage), op.operands.values(), strict=True):
            region = within(own, outer.region) if outer else own
            others, maker = [s for s in readers[part.name] if s is not stage], makers.get(part.name)
            if not (region and maker) or part.name in fixed or part.name in views:
                continue
            is_whole = maker.computes or all(within(each, region) for each in _parts(staged, maker))
            is_once = len(readers[part.name]) == len(others) + 1 and all(reader.computes for reader in others)
            if is_whole and is_once and _can_walk(region, arch, readers=bool(others)):
                held = whole_region(part) if part.name in named else within(own, outer.held) if outer else own
                views[part.name] = View(region, held or whole_region(part))
    return with_views(staged, views)


def _parts(staged: Staged, stage: Stage) -> list[Region]:
    """Those of an `assemble`, as regions of its result."""
    (op,) = stage.ops
    places = zip(op.operands.values(), op.attributes["offsets"], op.attributes["strides"], strict=True)
    return [
        regular(Region(staged.storage(op.result), at, part.shape, tuple(steps))) for part, at, steps in places
    ]


def _is_plain(stage: Stage) -> bool:
    is_join = stage.ops[0].name == "assemble" and not stage.on_tiles
    return (stage.computes or is_join) and not stage.depth and stage.core is None


def _can_walk(region: Region, arch: Architecture, *, readers: bool) -> bool:
    """Whether instructions can write it as it lies, and any other `readers` load it at the bus's rate."""
    steps = [step for step in zip(region.shape, region.strides, strict=True) if step[0] > 1]
    is_nested = all(outer >= size * inner for (_, outer), (size, inner) in pairwise(steps))
    is_smaller = math.prod(region.shape) < region.tensor.type.elements
    if not (steps and is_nested and is_smaller) or region.strides[-1] != 1 or region.shape[-1] == 1:
        return False
    return not readers or region.shape[-1] * item_bytes(region.tensor.dtype) >= 2 * arch.bus_bytes


def within(part: Region, whole: Region) -> Region | None:
    """Where a `part` of a dense tensor lies if that tensor lies in `whole`, if that is a region."""
    steps = [stride * (size > 1) for size, stride in zip(part.shape, part.strides, strict=True)]
    if min(steps, default=0) < 0:
        return None
    first, *moves = np.transpose(np.unravel_index([part.offset, *steps], whole.shape))
    last = first + sum((size - 1) * move for size, move in zip(part.shape, moves, strict=True))
    if (last >= whole.shape).any():
        return None
    offset, *strides = (int(index @ whole.strides) for index in (first, *moves))
    return regular(Region(whole.tensor, whole.offset + offset, part.shape, tuple(strides)))


def with_views(staged: Staged, views: dict[str, View]) -> Staged:
    """Each tensor is made once, by the first stage that writes it."""
    staged, seen, stages = replace(staged, views={**staged.views, **views}), set[Value](), []
    for stage in staged.stages:
        made = [value for value in stage.made if staged.storage(value) not in seen]
        seen.update(map(staged.storage, made))
        stages.append(replace(stage, made=tuple(made)))
    return replace(staged, stages=tuple(stages))
