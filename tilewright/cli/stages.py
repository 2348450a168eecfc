"""The text of `compile --emit`, and the compile report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tilewright.compiler.frontends.edits import Edits
from tilewright.compiler.notes import Note
from tilewright.isa.asm.disassembler import disassemble
from tilewright.isa.binary.program import Program
from tilewright.isa.machine import Machine
from tilewright.isa.pto.printer import print_module
from tilewright.sources import loading
from tilewright.sources.model import Model
from tilewright.sources.pto_program import Variant


def compile_to_stage(
    path: Path,
    machine: Machine,
    stage: str | None,
    *,
    dims: Mapping[str, int],
    allow_host: bool,
    disable: Sequence[str],
    with_notes: bool,
    dtype: str | None = None,
    signature: str | None = None,
    embed_pto: bool = False,
    edits: Edits | None = None,
) -> tuple[Program, str | None, Sequence[Note]]:
    source = loading.bind(path, dims, dtype=dtype, machine=machine, signature=signature, edits=edits)

    def load(made: "loading.Bound", disabled: Sequence[str] = ()) -> Program:
        program = loading.load_program(made, machine, allow_host=allow_host, disable=disabled)
        return loading.with_pto(program, source, machine, disable) if embed_pto else program

    if isinstance(source, Variant | Model) and (with_notes or stage in ("tensor", "tile")):
        compilation = source.compilation(machine, allow_host=allow_host, disable=disable)
    elif stage in ("tensor", "tile"):
        raise loading.wrong_kind(path, f"--emit {stage}", "model", "pto")
    else:
        program = load(source, disable)
        return program, disassemble(machine, program) if stage else None, ()
    program = load(compilation.program)
    if stage not in ("tensor", "tile"):
        return program, disassemble(machine, program) if stage else None, compilation.notes
    from tilewright.isa.pto.unparser import unparse

    name = source.module.name if isinstance(source, Variant) else "main"
    module = unparse(compilation.tensor if stage == "tensor" else compilation.tile, name)
    return program, print_module(module), compilation.notes
