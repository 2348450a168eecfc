"""Copies the examples and the demo model out of the installed package."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from tilewright.files import reading_old_outputs, write_folder
from tilewright.isa.errors import InputError


def copy_examples(folder: str | os.PathLike[str], *, force: bool = False) -> list[Path]:
    """Gives the paths of the copies. Unless `force`, it writes nothing if a file there would change."""
    folder = Path(folder)
    files = {name: path.read_bytes() for name, path in _originals()}
    for parent in sorted({folder / parent for name in files for parent in Path(name).parents}):
        if os.path.lexists(parent) and not os.path.isdir(parent):
            raise InputError(f"cannot write to {parent}: it is not a folder")
    wanted = {name: data for name, data in files.items() if not _holds(folder / name, data)}
    if not force and (changed := [name for name in wanted if os.path.lexists(folder / name)]):
        raise InputError(
            f"{folder} has its own {', '.join(changed)}, so nothing was copied\n"
            "  hint: name another folder, or replace them with --force"
        )
    for name in wanted:
        write_folder((folder / name).parent, {})
    write_folder(folder, wanted)
    return [folder / name for name in files]


def _originals() -> Iterator[tuple[str, Path]]:
    examples = Path(import_module("tilewright_examples").__path__[0])
    for prefix, root in (("demo/", Path(__file__).with_name("demo")), ("", examples)):
        for path in sorted(root.rglob("*")):
            name = path.relative_to(root)
            if path.is_file() and not any(part.startswith((".", "__")) for part in name.parts):
                yield prefix + name.as_posix(), path


def _holds(path: Path, data: bytes) -> bool:
    try:
        with reading_old_outputs():
            return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False
