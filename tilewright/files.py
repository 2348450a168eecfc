"""Reading and writing the user's files: failures become `InputError`, and no file is left half written."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tilewright.isa.errors import InputError
from tilewright.isa.textfile import check_file_size

File = str | os.PathLike[str]


def read_bytes(path: Path) -> bytes:
    check_file_size(path)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def check_writable(path: Path, *others: object) -> None:
    """Lets a long job fail before it starts. Those of `others` that are paths must not be written over."""
    if any(isinstance(other, str | os.PathLike) and _same_file(path, other) for other in others):
        raise InputError(f"cannot write {path}: this command also reads or writes it; give another name")
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(path.parent):
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: Permission denied")


def _same_file(first: File, second: File) -> bool:
    try:
        return os.path.samefile(first, second) and os.path.isfile(first)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    check_writable(path)
    try:
        if path.exists() and not path.is_file():
            # A rename would replace the device or pipe itself.
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        partial = target.with_name(f".tilewright-{secrets.token_hex(6)}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Makes the folder if need be. No file is replaced until all are written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    with ExitStack() as stack:
        for name, data in files.items():
            file = stack.enter_context(replacing(folder / name))
            file.write(data)
            file.flush()
    return [folder / name for name in files]
