"""The whole compiler below a front end."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tilewright.compiler.backend import lower_kernel
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.compiler.plan.stages import Stage
from tilewright.compiler.tensor.dead_code import drop_dead_code
from tilewright.compiler.tensor.expand_missing import expand_missing
from tilewright.compiler.tensor.fit_matrix import fit_matrix
from tilewright.compiler.tensor.fit_pools import fit_pools
from tilewright.compiler.tensor.fold_padding import fold_padding
from tilewright.compiler.tensor.fold_tables import fold_tables
from tilewright.compiler.tensor.partition import materialise_constant_outputs, partition
from tilewright.compiler.tensor.use_patterns import use_patterns
from tilewright.compiler.tensor.user_lanes import fit_user_lanes
from tilewright.isa.binary.program import HostStep, Kernel, Layer, Program
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op, host_step, labelled


@dataclass(frozen=True)
class Compilation:
    """Each level of one program. `tile` has a function for each kernel, and `stages` what each is made of.

    `notes` says what the compiler made of the source.
    """

    tensor: Function
    tile: list[Function]
    program: Program
    stages: tuple[Stage, ...] = ()
    notes: tuple[Note, ...] = ()


def compile_function(function: Function, machine: Machine, options: Options | None = None) -> Compilation:
    options = options or Options()
    function = drop_dead_code(function)
    notes: tuple[Note, ...] = ()
    if options.fusion:
        function, notes = use_patterns(fold_tables(fold_padding(function)), machine)
    function = fit_user_lanes(function, machine)
    function = fit_pools(fit_matrix(function, machine, options), machine.arch)
    function = materialise_constant_outputs(drop_dead_code(expand_missing(function, machine)))

    steps: list[Kernel | HostStep] = []
    tiles = []
    stages: list[Stage] = []
    storage = {
        value.name: value.name
        for value in (*function.inputs, *(r for op in function.ops for r in op.results))
    }
    for part in partition(function):
        if isinstance(part, Op):
            steps.append(host_step(part))
            continue
        lowered = lower_kernel(part, machine, options)
        steps.append(lowered.kernel)
        tiles.append(lowered.tiles)
        stages += lowered.stages
        notes += lowered.notes
        storage |= lowered.storage
    storage = {name: home for name, home in storage.items() if home not in function.constants}
    program = Program(
        machine.arch.name,
        machine.identity,
        labelled(function.inputs, function.input_labels),
        labelled(function.outputs, function.output_labels),
        tuple(steps),
        tuple(_with_storage(layer, storage) for layer in function.layers),
    )
    return Compilation(function, tiles, program, tuple(stages), tuple(dict.fromkeys(notes)))


def _with_storage(layer: Layer, storage: Mapping[str, str]) -> Layer:
    """Tensors that fusion or dead code removed drop out."""
    kept = [
        replace(output, storage=storage[output.storage])
        for output in layer.outputs
        if output.storage in storage
    ]
    return replace(layer, outputs=tuple(kept))
