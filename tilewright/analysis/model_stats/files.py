"""The files of a set of models, and which of the given dimensions each one has."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tilewright.isa.errors import InputError

SUFFIXES = (".tflite", ".onnx", ".pto")
_KINDS = ".tflite, .onnx or .pto"


def model_files(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the models at any depth in it. A file counts once, by its first name."""
    found: dict[str, Path] = {}
    for path in paths:
        files = list(_walk(path)) if os.path.isdir(path) else [path]
        if not files:
            raise InputError(f"{path} has no {_KINDS} file")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    if not found:
        raise InputError(f"give at least one {_KINDS} file, or a folder of them")
    return list(found.values())


def require_model(path: Path) -> None:
    if not os.path.exists(path):
        raise InputError(f"cannot read {path}: there is no such file or folder")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"stats needs a {_KINDS} file, not {path}")


def own_dims(path: Path, dims: Mapping[str, int]) -> dict[str, int]:
    names = set(_dimension_names(path)) if dims else ()
    return {name: size for name, size in dims.items() if name in names}


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if file.suffix.lower() in SUFFIXES)


def _dimension_names(path: Path) -> Iterator[str]:
    if path.suffix.lower() == ".pto":
        from tilewright.isa.pto.dimensions import dimension_names
        from tilewright.isa.pto.parser import read_pto

        yield from dimension_names(read_pto(os.fspath(path)))
    elif path.suffix.lower() == ".onnx":
        from tilewright.compiler.frontends.onnx.reader import fed_inputs, read_model
        from tilewright.compiler.refusals import Malformed, Unrunnable

        try:
            inputs = fed_inputs(read_model(path))
        except (Malformed, Unrunnable):
            return  # The importer will say what is wrong with it.
        for info in inputs:
            for axis, size in enumerate(info.type.tensor_type.shape.dim):
                if not size.HasField("dim_value") or size.dim_value < 0:
                    yield size.dim_param or f"{info.name}.{axis}"
