"""What one machine makes of one model, with no more compiling than that takes."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from tilewright.analysis.model_stats.layers import layers_of
from tilewright.analysis.model_stats.report import LayerStats, Verdict
from tilewright.compiler.frontends.pto.lowering import lower_program
from tilewright.compiler.options import Options
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function
from tilewright.isa.pto.operations import POOLS
from tilewright.isa.spec.loader import load_machine
from tilewright.sources import loading
from tilewright.sources.model import Model
from tilewright.sources.pto_program import Variant

#: A pool's window of up to this share of the scratchpad always fits, beside whatever else is held there.
_SAFE_WINDOW = 1 / 32


def judge(
    path: Path, machine: Machine, dims: Mapping[str, int], dtype: str | None, signature: str | None = None
) -> Verdict:
    """A refusal keeps the layers that the front end found, if it got that far."""
    layers: tuple[LayerStats, ...] = ()
    try:
        source = loading.bind(path, dims, dtype=dtype, machine=machine, signature=signature)
        if isinstance(source, Model):
            imported = source.imported(machine)
            layers = layers_of(imported.function)
            if _back_end_may_refuse(imported.function, machine):
                source.compiled(imported, machine)
        else:
            assert isinstance(source, Variant)
            layers = layers_of(lower_program(source.checked, machine, Options()).function)
            # Only the back end knows whether a program's loops, registers and hints can be honoured.
            source.program(machine)
    except InputError as error:
        return Verdict(layers, str(error))
    return Verdict(layers)


def _back_end_may_refuse(function: Function, machine: Machine) -> bool:
    """It cuts all else into tiles, so only for a pool's large window or for what a specification lacks."""
    windows = (
        op.attributes["window"][0] * op.attributes["window"][1] * item_bytes(op.operands["x"].dtype)
        for op in function.ops
        if op.name in POOLS
    )
    too_large = max(windows, default=0) > machine.arch.sram_bytes * _SAFE_WINDOW
    return too_large or not _has_shipped_specification(machine)


@lru_cache(maxsize=64)
def _has_shipped_specification(machine: Machine) -> bool:
    try:
        return load_machine(settings=machine.arch.settings).digest == machine.digest
    except InputError:
        return False
