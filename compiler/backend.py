"""The back end: one kernel of tensor primitives in, machine code out."""

from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.compiler.machine.exchange import add_exchanges
from tilewright.compiler.machine.layout import assemble_kernel
from tilewright.compiler.machine.lowering import lower_tiles
from tilewright.compiler.machine.registers import Registers
from tilewright.compiler.memory_plan import plan_memory
from tilewright.compiler.options import Options
from tilewright.compiler.sharding import choose_shares, shared_tensors
from tilewright.compiler.stages import Stage, make_stages
from tilewright.compiler.tiling.tiler import tile_kernel
from tilewright.isa.machine import Machine
from tilewright.isa.program import Kernel
from tilewright.isa.pto.ir import Function


@dataclass(frozen=True)
class LoweredKernel:
    """`storage` names, for each reshaped value, the tensor that the probes call it."""

    tiles: Function
    kernel: Kernel
    storage: Mapping[str, str]
    stages: tuple[Stage, ...]


def lower_kernel(function: Function, machine: Machine, options: Options) -> LoweredKernel:
    """`function` has no host operation, and each of its outputs is the result of an operation."""
    staged = make_stages(function, fuse=options.fusion)
    shares = choose_shares(staged, machine, options)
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
    return LoweredKernel(
        tiles, kernel, {name: value.name for name, value in staged.aliases.items()}, staged.stages
    )
