"""Chooses which cores work on each stage, and the part of its result that each computes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.compiler.plan.chains import Chain, split_stages
from tilewright.compiler.plan.cost import exchange_cycles, store_word_cycles
from tilewright.compiler.plan.residency import MemoryPlan, plan_memory
from tilewright.compiler.plan.stages import Part, Stage, Staged
from tilewright.compiler.tile.boxes import Box, cut
from tilewright.compiler.tile.builder import StageBuilder
from tilewright.compiler.tile.matrix import matrix_cycles
from tilewright.compiler.tile.vector import vector_cycles
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.operations import ELEMENTWISE, MATRIX, POOLS, PRODUCTS

#: An estimated gain that the cost model's errors do not reach.
_SURE_GAIN = 1.8


def choose_shares(staged: Staged, alone: MemoryPlan, machine: Machine, options: Options) -> list[Chain]:
    """A chain for each stage that is better cut by itself. `alone` is the plan for one core.

    Copies are bound by the bus. Loops and conditionals stay with the core that has the scalars.
    """
    if machine.arch.cores == 1 or not options.sharding:
        return []
    apart, shares = plan_memory(staged, machine, replace(options, residency=False)), {}
    for index, stage in enumerate(staged.stages):
        if stage.depth or stage.core is not None or not stage.computes:
            continue
        builder = StageBuilder(staged, index, alone, machine, options)
        # What would have been resident must also be moved by the stages at its other end.
        evicted = sum(
            value.type.bytes for value in (*stage.operands, stage.result) if builder.is_resident(value)
        )
        moving = evicted / machine.arch.bus_bytes * store_word_cycles(machine.arch)
        best = _cycles(builder) - exchange_cycles(machine.arch) - moving / 2
        for boxes in _splits(stage, machine) if best > 0 else ():
            cycles = _cycles(
                StageBuilder(staged, index, apart, machine, options, Part(boxes[0], 0, len(boxes), index))
            )
            if cycles < best:
                best, shares[index] = cycles, Chain(range(index, index + 1), boxes, len(boxes))
    return list(shares.values())


def is_in_doubt(staged: Staged, shares: Sequence[Chain], machine: Machine, options: Options) -> bool:
    """Whether one core might be faster after all, so that a trial of both is worth its time.

    Stages are judged one by one, but a cut stage takes the bus from the weights of later ones.
    """
    if not shares:
        return False
    alone, apart = (_total_cycles(split_stages(staged, own), machine, options) for own in ((), shares))
    return alone < _SURE_GAIN * apart


def _total_cycles(staged: Staged, machine: Machine, options: Options) -> float:
    plan = plan_memory(staged, machine, options)
    return sum(
        _cycles(StageBuilder(staged, index, plan, machine, options))
        + exchange_cycles(machine.arch) * bool(stage.part)
        for index, stage in enumerate(staged.stages)
        if stage.computes and not (stage.part and stage.part.core)
    )


def _cycles(builder: StageBuilder) -> float:
    return matrix_cycles(builder) if builder.stage.ops[0].name in MATRIX else vector_cycles(builder)


def sharding_notes(staged: Staged, chains: Sequence[Chain]) -> Iterator[Note]:
    """One for each stage that computes, but that a layer's stages on core 0 give the same note."""
    layers = staged.function.layers
    shared = {index: chain for chain in chains if chain.cores > 1 for index in chain.stages}
    for index, stage in enumerate(staged.stages):
        op = next((op for op in stage.ops if op.name in (*MATRIX, *POOLS, *ELEMENTWISE)), None)
        if op is None or stage.core is not None:
            continue
        text = "on core 0"
        if chain := shared.get(index):
            last = staged.stages[chain.stages[-1]]
            parts = (len(set(ranges)) for ranges in zip(*chain.boxes, strict=True))
            cuts = [f"{axis} in {n}" for axis, n in zip(_axis_names(last), parts, strict=True) if n > 1]
            kind, shape = op.name[1:] if op.name in MATRIX else op.name, stage.result.shape
            text = f"{kind} {'x'.join(map(str, shape))} on {chain.cores} cores, by {' and '.join(cuts)}"
            text += f" of layer {last.ops[0].layer}" * (last is not stage)
        yield Note("sharding", op.at.line if op.at else 0, layers[op.layer].op, f"layer {op.layer}: {text}")


def _axis_names(stage: Stage) -> Sequence[str]:
    if (name := stage.ops[0].name) in ELEMENTWISE:
        return [f"axis {axis}" for axis in range(len(stage.result.shape))]
    return ("batch", "rows", "columns") if name in PRODUCTS else ("batch", "rows", "columns", "channels")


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
            yield tuple(product(*map(cut, shape, units, parts)))


def _products(limits: Sequence[int], most: int) -> Iterator[tuple[int, ...]]:
    """Counts within `limits` whose product is at most `most`. Outer cuts come first: they keep rows long."""
    if not limits:
        yield ()
        return
    for count in range(min(limits[0], most), 0, -1):
        yield from ((count, *rest) for rest in _products(limits[1:], most // count))
