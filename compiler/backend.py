"""The back end: one kernel of tensor primitives in, machine code out."""

from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.compiler.machine.dependences import find_dependences, hold_loads_to_their_stage
from tilewright.compiler.machine.events import place_events
from tilewright.compiler.machine.lowering import lower_tiles
from tilewright.compiler.machine.schedule import program_order
from tilewright.compiler.memory_plan import plan_memory
from tilewright.compiler.options import Options
from tilewright.compiler.stages import make_stages
from tilewright.compiler.tiling.tiler import tile_kernel
from tilewright.isa import encoding
from tilewright.isa.machine import Machine
from tilewright.isa.program import Kernel
from tilewright.isa.pto.ir import Function


@dataclass(frozen=True)
class LoweredKernel:
    """`storage` names, for each reshaped value, the tensor that the probes call it."""

    tiles: Function
    kernel: Kernel
    storage: Mapping[str, str]


def lower_kernel(function: Function, machine: Machine, options: Options) -> LoweredKernel:
    """`function` has no host operation, and each of its outputs is the result of an operation."""
    staged = make_stages(function, fuse=options.fusion)
    plan = plan_memory(staged, machine, options)
    tiles = tile_kernel(staged, plan, machine, options)
    ops, constants = lower_tiles(tiles, plan, machine, options)
    needs = find_dependences(ops, machine)
    if not options.prefetch:
        needs = hold_loads_to_their_stage(ops, needs)
    instructions = place_events(ops, needs, prune=options.wait_pruning)

    order = program_order(ops, needs, machine)
    origins, pc = {}, 0
    for position in order:
        origins[pc] = ops[position].origin
        pc += encoding.length(machine, instructions[position])
    halt = encoding.Instruction(machine.halt.name)
    code = encoding.encode_all(machine, [*(instructions[at] for at in order), halt])
    inputs, outputs = (
        tuple(plan.external[v.name] for v in edge) for edge in (function.inputs, function.outputs)
    )
    kernel = Kernel(code, constants, plan.scratch_bytes, inputs, outputs, origins)
    return LoweredKernel(tiles, kernel, {name: value.name for name, value in staged.aliases.items()})
