"""Chooses which cores work on each stage, and the part of its result that each computes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

from tilewright.compiler.memory_plan import plan_memory
from tilewright.compiler.options import Options
from tilewright.compiler.stages import Stage, Staged
from tilewright.compiler.tiling.boxes import Box
from tilewright.compiler.tiling.builder import StageBuilder
from tilewright.compiler.tiling.matrix import matrix_cycles
from tilewright.compiler.tiling.vector import vector_cycles
from tilewright.golden.timing.rates import MEMORY_LATENCY, ceil_div
from tilewright.isa.machine import Machine
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX, POOLS

#: A box of the result for each core, from core 0 on. None leaves the whole stage to core 0.
Shares = tuple[Box, ...] | None

#: A store, a token and a load, between a stage and the next.
_EXCHANGE_CYCLES = 6 * MEMORY_LATENCY


def choose_shares(staged: Staged, machine: Machine, options: Options) -> list[Shares]:
    """Copies are bound by the bus. Loops and choices stay with the core that has the scalars."""
    shares: list[Shares] = [None] * len(staged.stages)
    if machine.arch.cores == 1 or not options.sharding:
        return shares
    alone, apart = (plan_memory(staged, machine, own) for own in (options, replace(options, residency=False)))
    depth = 0
    for index, stage in enumerate(staged.stages):
        name = stage.ops[0].name
        depth += (name in ("loop", "if")) - (name in ("end_loop", "end_if"))
        if depth or name not in (*MATRIX, *POOLS, *ELEMENTWISE):
            continue
        cycles_of = matrix_cycles if name in MATRIX else vector_cycles
        builder = StageBuilder(staged, index, alone, machine, options)
        # What would have been resident must also be moved by the stages at its other end.
        evicted = sum(
            value.type.bytes for value in (*stage.operands, stage.result) if builder.is_resident(value)
        )
        best = cycles_of(builder) - _EXCHANGE_CYCLES - evicted / machine.arch.bus_bytes / 2
        for boxes in _splits(stage, machine) if best > 0 else ():
            cycles = cycles_of(StageBuilder(staged, index, apart, machine, options, boxes))
            if cycles < best:
                best, shares[index] = cycles, boxes
    return shares


def shared_tensors(staged: Staged, shares: Sequence[Shares]) -> set[str]:
    """Cores exchange tensors through external memory."""
    stages = (stage for stage, boxes in zip(staged.stages, shares, strict=True) if boxes)
    return {staged.storage(value).name for stage in stages for value in (*stage.operands, stage.result)}


def _splits(stage: Stage, machine: Machine) -> Iterator[tuple[Box, ...]]:
    """Each way to cut the result's axes that no further core could join. The first box is the largest."""
    op, shape, cores = stage.ops[0], stage.result.shape, machine.arch.cores
    units = [1] * len(shape)
    if op.name in MATRIX:
        in_group = shape[-1] // op.attributes.get("groups", 1)
        units[-1] = in_group if 1 < in_group < shape[-1] else machine.arch.cols
    most = [ceil_div(length, unit) for length, unit in zip(shape, units, strict=True)]
    for parts in _products(most, cores):
        used = math.prod(parts)
        is_full = all(
            count == limit or used // count * (count + 1) > cores
            for count, limit in zip(parts, most, strict=True)
        )
        if used > 1 and (is_full or 2 * used == cores):
            yield tuple(product(*map(_cut, shape, units, parts)))


def _products(limits: Sequence[int], most: int) -> Iterator[tuple[int, ...]]:
    """Counts within `limits` whose product is at most `most`. Outer cuts come first: they keep rows long."""
    if not limits:
        yield ()
        return
    for count in range(min(limits[0], most), 0, -1):
        yield from ((count, *rest) for rest in _products(limits[1:], most // count))


def _cut(length: int, unit: int, parts: int) -> list[range]:
    each, longer = divmod(ceil_div(length, unit), parts)
    ends = [min((part * each + min(part, longer)) * unit, length) for part in range(parts + 1)]
    return [range(start, stop) for start, stop in pairwise(ends)]
