"""The text of `compile --emit`."""

from collections.abc import Sequence
from pathlib import Path

from tilewright import sources
from tilewright.isa.disassembler import disassemble
from tilewright.isa.machine import Machine
from tilewright.isa.program import Program
from tilewright.isa.pto.printer import print_function


def compile_to_stage(
    path: Path, machine: Machine, stage: str | None, *, allow_host: bool, disable: Sequence[str]
) -> tuple[Program, str | None]:
    if stage not in ("tensor", "tile"):
        program = sources.load_program(path, machine, allow_host=allow_host, disable=disable)
        return program, disassemble(machine, program) if stage else None
    sources.require_kind(path, "model", f"--emit {stage}")
    compilation = sources.compile_model(path, machine, allow_host=allow_host, disable=disable)
    if not allow_host:
        sources.refuse_host_steps(compilation.program)
    functions = [compilation.tensor] if stage == "tensor" else compilation.tile
    return compilation.program, "\n".join(map(print_function, functions))
