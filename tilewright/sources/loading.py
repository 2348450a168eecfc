"""Turns a file of any kind into a program."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tilewright.compiler.frontends.edits import Custom, Edits
from tilewright.files import read_bytes
from tilewright.isa.binary.program import HostStep, Program
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.runtime.tensors import Inputs
from tilewright.sources import python_file
from tilewright.sources.model import Model
from tilewright.sources.pto_program import PtoProgram, Variant

if TYPE_CHECKING:
    from tilewright.compiler.frontends.tflite.model import Signature
    from tilewright.sources.portable import Carried

    Bound = Path | Program | Variant | Model
    Source = str | os.PathLike[str] | PtoProgram | Bound
    #: A kernel or its file, or a function of arrays for the host.
    Op = str | os.PathLike[str] | PtoProgram | Callable[..., Any]
    Ops = Mapping[str, Op]

Kind = Literal["model", "pto", "assembly", "binary"]

_KINDS: dict[str, Kind] = {
    ".tflite": "model",
    ".onnx": "model",
    ".pto": "pto",
    ".s": "assembly",
    ".twx": "binary",
}
SUFFIXES = tuple(_KINDS)
_DTYPES = {"fp16": "f16", "bf16": "bf16"}
_SIGNATURE_NEEDS_TFLITE = "--signature is for a .tflite model; no other file has signatures"


def kind_of(path: Path) -> Kind:
    if path.is_dir():
        raise InputError(f"cannot read {path}: it is a folder")
    if python_file.is_python(path):
        return "pto"
    if path.suffix.lower() not in _KINDS:
        raise InputError(
            f"{path}: this kind of file is not supported; give a {', '.join(_KINDS)} file, "
            "or a kernel as FILE.py:FUNCTION"
        )
    return _KINDS[path.suffix.lower()]


def require_kind(path: Path, kind: Kind, purpose: str, *others: Kind) -> None:
    if kind_of(path) not in (kind, *others):
        raise wrong_kind(path, purpose, kind, *others)


def wrong_kind(path: Path, purpose: str, *kinds: Kind) -> InputError:
    suffixes = " or ".join(suffix for suffix, known in _KINDS.items() if known in kinds)
    return InputError(f"{purpose} needs a {suffixes} file, not {path}")


def read_kernel(path: Path, purpose: str = "this") -> PtoProgram:
    require_kind(path, "pto", purpose)
    return python_file.read_kernel(path) if python_file.is_python(path) else PtoProgram.read(path)


def bind(
    source: "Source",
    dims: Mapping[str, int] | None = None,
    inputs: Inputs = None,
    dtype: str | None = None,
    machine: Machine | None = None,
    signature: str | None = None,
    edits: Edits | None = None,
    *,
    stream: bool = False,
) -> "Bound":
    """A PTO program becomes its variant for those dimensions and inputs, and a model's file a `Model`.

    A PTO program may call the instructions that an overlay gives `machine`.
    """
    if dtype is not None and dtype not in _DTYPES:
        raise InputError(f"--dtype takes {' or '.join(_DTYPES)}, not '{dtype}'")
    if signature is not None and not _is_tflite(source):
        raise InputError(_SIGNATURE_NEEDS_TFLITE)
    edits = edits or Edits()
    if isinstance(source, str | os.PathLike):
        source = Path(source)
        if kind_of(source) == "model" and (source.suffix.lower() == ".onnx" or not dims):
            return Model(source, _DTYPES[dtype or "fp16"], dims or {}, inputs, signature, edits, stream)
        source = read_kernel(source) if kind_of(source) == "pto" else source
    if dtype:
        raise InputError("--dtype is for a .onnx or .tflite model; any other program states its own types")
    if edits.until or len(functions_of(edits)) < len(edits.ops):
        raise InputError("--until and --op are for a .onnx or .tflite model")
    if isinstance(source, PtoProgram):
        return source.bind(dims, inputs, machine, state=edits.state, stream=stream)
    if edits.state:
        raise InputError(
            "--state is for a model or a PTO program; a .twx file has the state that it was given"
        )
    if dims:
        raise InputError(
            "--dim is for a PTO program or an ONNX model; this one has no dimensions left to bind"
        )
    assert isinstance(source, Path | Program | Variant | Model)
    return source


def edits_of(state: Mapping[str, str] | None, until: Sequence[str], ops: "Ops | None") -> Edits:
    """Reads the kernels among `ops`."""

    def custom(given: "Op") -> Custom:
        if isinstance(given, str | os.PathLike):
            given = read_kernel(Path(given), "--op")
        return given.module if isinstance(given, PtoProgram) else given

    ends = (until,) if isinstance(until, str) else tuple(until)
    return Edits(dict(state or {}), ends, {name: custom(given) for name, given in (ops or {}).items()})


def functions_of(edits: Edits) -> dict[str, Callable[..., Any]]:
    return {name: custom for name, custom in edits.ops.items() if callable(custom)}


def own_signatures(files: Sequence[Path], name: str | None) -> dict[Path, str]:
    """One `--signature` for several files: the name, for each that has it. At least one must."""
    if name is None:
        return {}
    from tilewright.compiler.frontends.tflite.signatures import listed

    known = {file: _signatures(file) for file in files if _is_tflite(file)}
    if not known:
        raise InputError(_SIGNATURE_NEEDS_TFLITE)
    # The importer will say what is wrong with a file that cannot be read.
    own = {
        file: name
        for file, found in known.items()
        if found is None or any(signature.name == name for signature in found)
    }
    if not own:
        lists = "".join(f"\n  {file} has {listed(found or ())}" for file, found in known.items())
        raise InputError(f"--signature: no model has the signature '{name}'{lists}")
    return own


def warn_of_default_signature(file: Path) -> None:
    """What the importer says of a file with several, for when that runs in a worker."""
    if _is_tflite(file):
        from tilewright.compiler.frontends.tflite.signatures import warn_of_default

        warn_of_default(file, _signatures(file) or ())


def _is_tflite(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".tflite"


def _signatures(file: Path) -> "list[Signature] | None":
    from tilewright.compiler.frontends.tflite.reader import read_signatures
    from tilewright.compiler.refusals import Malformed

    try:
        return read_signatures(read_bytes(file))
    except (InputError, Malformed):
        return None


def load_program(
    source: "Bound",
    machine: Machine,
    *,
    allow_host: bool = True,
    disable: Sequence[str] = (),
    edits: Edits | None = None,
) -> Program:
    """A host step that is a Python function gets it from `edits`, or from those of the model."""
    if isinstance(source, Path):
        program = _load_file(source, machine, allow_host, disable)
    elif isinstance(source, Program):
        program = source
        if source.pto and source.identity != machine.identity:
            from tilewright.sources.portable import recompiled

            program = recompiled(source.pto, source.arch, machine, "<program>", allow_host=allow_host)
    else:
        program = source.program(machine, allow_host=allow_host, disable=disable)
    if not allow_host:
        refuse_host_steps(program)
    if functions := functions_of(source.edits if isinstance(source, Model) else edits or Edits()):
        from tilewright.runtime.host import with_function

        steps = (with_function(s, functions) if isinstance(s, HostStep) else s for s in program.steps)
        program = replace(program, steps=tuple(steps))
    return program


def with_pto(program: Program, source: "Bound", machine: Machine, disable: Sequence[str] = ()) -> Program:
    """`program`, which was compiled from `source`, carrying its PTO."""
    from tilewright.sources.portable import portable_pto

    if program.pto:
        return program
    if isinstance(source, Path | Program):
        raise InputError("--embed-pto needs a .tflite, .onnx or .pto file; machine code has no PTO to carry")
    return replace(program, pto=portable_pto(source, machine, disable))


def carried_by(source: object) -> "Carried | None":
    """The PTO of a program or a `.twx` file, if it is one and has any."""
    from tilewright.isa.binary import twx
    from tilewright.sources.portable import Carried

    if isinstance(source, Path) and kind_of(source) == "binary":
        packed, path = twx.summarise(read_bytes(source), source).pto, str(source)
    else:
        packed, path = source.pto if isinstance(source, Program) else b"", "<program>"
    return Carried(packed, path) if packed else None


def _load_file(path: Path, machine: Machine, allow_host: bool, disable: Sequence[str]) -> Program:
    from tilewright.isa import textfile
    from tilewright.isa.asm import assembler
    from tilewright.isa.binary import twx

    if disable:
        require_kind(path, "model", "--disable", "pto")
    if kind_of(path) == "assembly":
        return assembler.assemble(machine, textfile.read_text(path), str(path))
    data = read_bytes(path)
    built = twx.summarise(data, path)
    if built.pto and built.identity != machine.identity:
        from tilewright.sources.portable import recompiled

        return recompiled(built.pto, built.arch, machine, str(path), allow_host=allow_host)
    return twx.loads(data, machine, path)


def refuse_host_steps(program: Program) -> None:
    steps = [step for step in program.steps if isinstance(step, HostStep)]
    names = [program.layers[s.layer].op if s.layer < len(program.layers) else s.kind for s in steps]
    if names:
        raise InputError(f"--no-host is given, but the host runs {', '.join(dict.fromkeys(names))}")
