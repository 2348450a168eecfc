"""The back end: one kernel of tensor primitives in, machine code out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.compiler.machine.exchange import add_exchanges
from tilewright.compiler.machine.layout import assemble_kernel
from tilewright.compiler.machine.lowering import TilesDoNotFit, lower_tiles
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import plan_memory
from tilewright.compiler.plan.sharding import (
    Shares,
    choose_shares,
    is_in_doubt,
    sharding_notes,
    shared_tensors,
)
from tilewright.compiler.plan.stages import Stage, Staged, make_stages
from tilewright.compiler.plan.trial import trial_cycles
from tilewright.compiler.tile.entrance import fits_as_tile
from tilewright.compiler.tile.tiler import tile_kernel
from tilewright.isa.binary.program import Kernel
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op


@dataclass(frozen=True)
class LoweredKernel:
    """`storage` names the tensor that holds each value that `verify` can see. `cycles` is an estimate."""

    tiles: Function
    kernel: Kernel
    storage: Mapping[str, str]
    stages: tuple[Stage, ...]
    notes: tuple[Note, ...]
    cycles: int


def lower_kernel(function: Function, machine: Machine, options: Options) -> LoweredKernel:
    """`function` has no host operation, and each of its outputs is the result of an operation."""
    too_large: set[Op] = set()
    while True:
        staged = make_stages(
            function,
            fuse=options.fusion,
            is_tile=lambda op: op not in too_large and fits_as_tile(op, machine),
        )
        shares = choose_shares(staged, machine, options)
        try:
            lowered = _lower(staged, shares, machine, options)
        except TilesDoNotFit as error:
            too_large.update(op for index in error.stages for op in staged.stages[index].ops)
            continue
        if is_in_doubt(staged, shares, machine, options):
            alone = _lower(staged, [None] * len(shares), machine, options)
            return min(alone, lowered, key=lambda one: trial_cycles(one.kernel, machine))
        return lowered


def _lower(staged: Staged, shares: Sequence[Shares], machine: Machine, options: Options) -> LoweredKernel:
    function = staged.function
    plan = plan_memory(staged, machine, options, shared_tensors(staged, shares))
    tiles = tile_kernel(staged, plan, shares, machine, options)
    cores, constants = lower_tiles(tiles, plan, machine, options)
    code = assemble_kernel(add_exchanges(cores, machine), machine, options)
    inputs, outputs = (
        tuple(plan.external[v.name] for v in edge) for edge in (function.inputs, function.outputs)
    )
    kernel = Kernel(
        code.words, constants, plan.scratch_bytes, inputs, outputs, code.origins, code.checks, code.places
    )
    seen = {origin.probe.storage for origin in code.origins.values() if origin.probe}
    seen |= {value.name for value in (*function.inputs, *function.outputs)}
    storage = {name: name for name in seen} | {
        n: home.name for n, home in staged.aliases.items() if home.name in seen
    }
    notes = [*code.notes, *(sharding_notes(staged, shares) if machine.arch.cores > 1 else ())]
    return LoweredKernel(tiles, kernel, storage, staged.stages, tuple(notes), code.cycles)
