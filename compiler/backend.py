"""The back end: one kernel of tensor primitives in, machine code out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.compiler.machine.exchange import add_exchanges
from tilewright.compiler.machine.layout import assemble_kernel
from tilewright.compiler.machine.lowering import lower_tiles
from tilewright.compiler.machine.registers import Registers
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
from tilewright.compiler.tile.tiler import tile_kernel
from tilewright.isa.binary.program import Kernel
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function


@dataclass(frozen=True)
class LoweredKernel:
    """`storage` names, for each reshaped value, the tensor that the probes call it."""

    tiles: Function
    kernel: Kernel
    storage: Mapping[str, str]
    stages: tuple[Stage, ...]
    notes: tuple[Note, ...]


def lower_kernel(function: Function, machine: Machine, options: Options) -> LoweredKernel:
    """`function` has no host operation, and each of its outputs is the result of an operation."""
    staged = make_stages(function, fuse=options.fusion)
    shares = choose_shares(staged, machine, options)
    lowered = _lower(staged, shares, machine, options)
    if is_in_doubt(staged, shares, machine, options):
        alone = _lower(staged, [None] * len(shares), machine, options)
        return min(alone, lowered, key=lambda one: trial_cycles(one.kernel, machine))
    return lowered


def _lower(staged: Staged, shares: Sequence[Shares], machine: Machine, options: Options) -> LoweredKernel:
    function = staged.function
    plan = plan_memory(staged, machine, options, shared_tensors(staged, shares))
    tiles = tile_kernel(staged, plan, shares, machine, options)
    cores, constants = lower_tiles(tiles, plan, machine, options)
    code, origins, checks = assemble_kernel(
        add_exchanges(cores, machine), Registers(tiles, machine), machine, options
    )
    inputs, outputs = (
        tuple(plan.external[v.name] for v in edge) for edge in (function.inputs, function.outputs)
    )
    kernel = Kernel(code, constants, plan.scratch_bytes, inputs, outputs, origins, checks)
    storage = {name: value.name for name, value in staged.aliases.items()}
    notes = tuple(sharding_notes(staged, shares)) if machine.arch.cores > 1 else ()
    return LoweredKernel(tiles, kernel, storage, staged.stages, notes)
