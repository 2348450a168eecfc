"""Turns a file of any kind into a program."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tilewright.files import read_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.program import HostStep, Program
from tilewright.isa.pto.ir import Function

if TYPE_CHECKING:
    from tilewright.compiler.pipeline import Compilation

Kind = Literal["model", "assembly", "binary"]

_KINDS: dict[str, Kind] = {".tflite": "model", ".s": "assembly", ".twx": "binary"}


def kind_of(path: Path) -> Kind:
    if path.is_dir():
        raise InputError(f"cannot read {path}: it is a folder")
    if path.suffix.lower() not in _KINDS:
        raise InputError(f"{path}: this kind of file is not supported; give a {', '.join(_KINDS)} file")
    return _KINDS[path.suffix.lower()]


def require_kind(path: Path, kind: Kind, purpose: str) -> None:
    if kind_of(path) != kind:
        suffixes = " or ".join(suffix for suffix, known in _KINDS.items() if known == kind)
        raise InputError(f"{purpose} needs a {suffixes} file, not {path}")


def import_model(path: Path, *, allow_host: bool) -> Function:
    from tilewright.compiler.tflite.importer import import_tflite

    return import_tflite(path, allow_host=allow_host)


def compile_model(path: Path, machine: Machine, *, allow_host: bool, disable: Sequence[str]) -> "Compilation":
    from tilewright.compiler.options import Options
    from tilewright.compiler.pipeline import compile_function

    options = Options.without(disable)
    return compile_function(import_model(path, allow_host=allow_host), machine, options)


def load_program(
    path: Path, machine: Machine, *, allow_host: bool = True, disable: Sequence[str] = ()
) -> Program:
    from tilewright.isa import assembler, textfile, twx

    if disable:
        require_kind(path, "model", "--disable")
    match kind_of(path):
        case "model":
            program = compile_model(path, machine, allow_host=allow_host, disable=disable).program
        case "assembly":
            program = assembler.assemble(machine, textfile.read_text(path), str(path))
        case "binary":
            program = twx.loads(read_bytes(path), machine, str(path))
    if not allow_host:
        refuse_host_steps(program)
    return program


def refuse_host_steps(program: Program) -> None:
    steps = [step for step in program.steps if isinstance(step, HostStep)]
    names = [program.layers[s.layer].op if s.layer < len(program.layers) else s.kind for s in steps]
    if names:
        raise InputError(f"--no-host is given, but the host runs {', '.join(dict.fromkeys(names))}")
