"""The back end: one kernel of tensor primitives in, machine code out."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tilewright.compiler.library.quantized.wide_tables import LONG_SHARE
from tilewright.compiler.machine.exchange import add_exchanges
from tilewright.compiler.machine.layout import assemble_kernel
from tilewright.compiler.machine.lowering import TilesDoNotFit, lower_tiles
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.compiler.plan.chain_search import choose_chains
from tilewright.compiler.plan.chains import Chain, split_stages
from tilewright.compiler.plan.in_place import assemble_in_place
from tilewright.compiler.plan.residency import plan_memory
from tilewright.compiler.plan.sharding import choose_shares, is_in_doubt, sharding_notes
from tilewright.compiler.plan.stages import Stage, Staged, make_stages
from tilewright.compiler.plan.trial import trial_cycles
from tilewright.compiler.tile.entrance import fits_as_tile
from tilewright.compiler.tile.tiler import tile_kernel
from tilewright.isa.binary.program import Binding, Kernel, Probe
from tilewright.isa.binary.state import block_of
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op, Value
from tilewright.isa.pto.operations import CONTROL

#: The cycle model would take seconds over more.
_LONGEST_TRIAL_CYCLES = 1_000_000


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
            table_bytes=LONG_SHARE * machine.arch.sram_bytes,
        )
        staged = assemble_in_place(staged, machine.arch) if options.fusion else staged
        try:
            return _fastest(staged, machine, options)
        except TilesDoNotFit as error:
            too_large.update(error.ops)


def _fastest(staged: Staged, machine: Machine, options: Options) -> LoweredKernel:
    """The choice of chains is rough, so the kernel is lowered both with and without them."""
    alone = plan_memory(staged, machine, options)
    shares = choose_shares(staged, alone, machine, options)
    plans = [shares]
    is_straight = not any(
        stage.on_tiles or stage.ops[0].blocks or stage.ops[0].name in CONTROL for stage in staged.stages
    )
    if is_straight and is_in_doubt(staged, shares, machine, options):
        plans.insert(0, [])
    if options.chains and options.residency and len(staged.stages) > 1:
        if chains := choose_chains(staged, alone, machine, options):
            joined = {index for chain in chains for index in chain.stages}
            plans.append([*chains, *(share for share in shares if share.stages.start not in joined)])
    lowered = [_lower(staged, chains, machine, options, hoist=options.prefetch) for chains in plans]
    if not is_straight or min(one.cycles for one in lowered) >= _LONGEST_TRIAL_CYCLES:
        return min(lowered, key=lambda one: one.cycles)
    # Constants that come early may take the bus from what another core is waiting for.
    exchanging = [chains for chains in plans if any(chain.cores > 1 for chain in chains)]
    if options.prefetch and len(staged.stages) > 1:
        lowered += [_lower(staged, chains, machine, options, hoist=False) for chains in exchanging[-1:]]
    return min(lowered, key=lambda one: trial_cycles(one.kernel, machine)) if lowered[1:] else lowered[0]


def _lower(
    whole: Staged, chains: Sequence[Chain], machine: Machine, options: Options, *, hoist: bool
) -> LoweredKernel:
    staged, function = split_stages(whole, chains), whole.function
    plan = plan_memory(staged, machine, options)
    tiles = tile_kernel(staged, plan, machine, options)
    try:
        cores, constants = lower_tiles(tiles, plan, machine, options)
    except TilesDoNotFit as error:
        error.ops = [op for index in error.stages for op in staged.stages[index].ops]
        raise
    code = assemble_kernel(add_exchanges(cores, machine, hoist=hoist), machine, options)
    inputs, outputs = _bindings(function, plan.external)
    kernel = Kernel(
        code.words, constants, plan.scratch_bytes, inputs, outputs, code.origins, code.checks, code.places
    )
    seen = _seen({origin.probe for origin in code.origins.values() if origin.probe}, whole)
    seen |= {value.name for value in (*function.inputs, *function.outputs)}
    storage = {name: name for name in seen} | {
        n: home.name for n, home in staged.aliases.items() if home.name in seen
    }
    notes = [*code.notes, *(sharding_notes(whole, chains) if machine.arch.cores > 1 else ())]
    return LoweredKernel(tiles, kernel, storage, whole.stages, tuple(notes), code.cycles)


def _bindings(function: Function, external: Mapping[str, Binding]) -> list[tuple[Binding, ...]]:
    """Of the inputs and of the outputs. The block of state stands for all that lies in it."""

    def bound(value: Value) -> Binding:
        own = external[value.name]
        return Binding(block_of(function.state), own.segment) if value.name in function.state_offsets else own

    return [tuple(dict.fromkeys(map(bound, edge))) for edge in (function.inputs, function.outputs)]


def _seen(probes: Collection[Probe], staged: Staged) -> set[str]:
    """An instruction has one probe, so a join whose parts are computed in place may be seen only in those."""
    elements = Counter[str]()
    for storage, _, shape, _ in {
        (probe.storage, probe.offset, probe.shape, probe.strides) for probe in probes
    }:
        elements[storage] += math.prod(shape)
    joins = [
        staged.view(stage.result).held.tensor
        for stage in staged.stages
        if stage.ops[0].name == "assemble"
        and any(v.name in staged.views for v in (*stage.operands, stage.result))
    ]
    return elements.keys() - {join.name for join in joins if elements[join.name] < join.type.elements}
