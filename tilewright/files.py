"""Reading and writing the user's files: failures become `InputError`, and no file is left half written.

Within `protecting_inputs`, no file that was read is written over. Reads are learnt from Python's audit event
`open`, so that no reader, of ours or of a library, has to report them.
"""

import os
import secrets
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from tilewright.isa.errors import InputError
from tilewright.isa.resources import NO_ROOM, ResourceError
from tilewright.isa.textfile import check_file_size

File = str | os.PathLike[str]
#: The same under every name of a file. Time and size tell it from a deleted file whose inode it was given.
_Identity = tuple[int, int, int, int]


@dataclass
class _Ledger:
    """The files of one command. Strings are real paths."""

    read: set[_Identity] = field(default_factory=set)
    #: The outputs to come; by identity, those that exist already.
    reserved: dict[_Identity | str, Path] = field(default_factory=dict)
    being_written: set[str] = field(default_factory=set)
    #: What the command has written itself, or updates on purpose.
    own: set[str] = field(default_factory=set)


_ledger = ContextVar[_Ledger | None]("ledger", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Spans a command, or a call of the API that writes files. An inner block is part of the outer one."""
    _listen()
    with _using(_ledger.get() or _Ledger()):
        yield


@contextmanager
def reading_old_outputs() -> Iterator[None]:
    """What the block reads is no input: it is looked at only to decide whether to replace it."""
    with _using(None):
        yield


@contextmanager
def _using(ledger: _Ledger | None) -> Iterator[None]:
    token = _ledger.set(ledger)
    try:
        yield
    finally:
        _ledger.reset(token)


@cache
def _listen() -> None:
    sys.addaudithook(_note_read)


def _note_read(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (ledger := _ledger.get()):
        return
    file, mode, flags = arguments
    # `os.open` has no mode, and its path may be relative to any folder.
    if mode and flags & os.O_ACCMODE == os.O_RDONLY and (identity := _identity(file)):
        ledger.read.add(identity)
        if output := ledger.reserved.get(identity):
            _check_not_read(output)


def _identity(file: File | int) -> _Identity | None:
    """Only a regular file has one, as a device or a pipe loses nothing by a write."""
    with suppress(OSError, ValueError):
        found = os.stat(file)
        if stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino, found.st_mtime_ns, found.st_size
    return None


def is_input(path: Path) -> bool:
    ledger, identity = _ledger.get(), _identity(path)
    if not ledger or not identity or os.path.realpath(path) in ledger.own:
        return False
    # A module, such as that of a Python kernel, may have been read before the command began.
    modules = (vars(m).get("__file__") for m in list(sys.modules.values()) if type(m) is type(sys))
    return identity in ledger.read or any(_identity(m) == identity for m in modules if isinstance(m, str))


def _check_not_read(path: Path) -> None:
    if is_input(path):
        raise InputError(f"cannot write {path}: this command also reads it; give another name")


def _written_twice(path: Path) -> InputError:
    return InputError(f"cannot write {path}: another output of this command goes there; give another name")


def allow_update(path: Path) -> None:
    """For a file that the command reads and then writes on purpose."""
    if ledger := _ledger.get():
        ledger.own.add(os.path.realpath(path))


def reserve(*outputs: Path) -> None:
    """Lets a long job fail before it starts, or as soon as it opens one of its `outputs` to read it."""
    ledger = _ledger.get() or _Ledger()
    for path in outputs:
        check_writable(path)
        if key := _identity(path) if os.path.exists(path) else os.path.realpath(path):
            if key in ledger.reserved:
                raise _written_twice(path)
            ledger.reserved[key] = path


def read_bytes(path: Path) -> bytes:
    check_file_size(path)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def check_writable(path: Path) -> None:
    _check_not_read(path)
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(path.parent):
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: Permission denied")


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
        target, ledger = Path(os.path.realpath(path)), _ledger.get() or _Ledger()
        if str(target) in ledger.being_written:
            raise _written_twice(path)
        partial = target.with_name(f".tilewright-{secrets.token_hex(6)}.partial")
        ledger.being_written.add(str(target))
        try:
            with partial.open("xb") as file:
                yield file
            _check_not_read(path)
            partial.replace(target)
            allow_update(target)
        finally:
            ledger.being_written.remove(str(target))
            with suppress(OSError):
                partial.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_error(f"cannot write {path}", error) from None


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_files(files: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are written. An input that has the wanted content is left as it is."""
    with ExitStack() as stack:
        for path, data in files.items():
            if not (is_input(path) and read_bytes(path) == data):
                file = stack.enter_context(replacing(path))
                file.write(data)
                file.flush()


def write_folder(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """As `write_files`, and makes the folder if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_error(f"cannot make the folder {folder}", error) from None
    write_files({folder / name: data for name, data in files.items()})
    return [folder / name for name in files]


def remove_old_output(path: Path) -> None:
    _check_not_read(path)
    path.unlink(missing_ok=True)


def write_error(what: str, error: OSError) -> InputError:
    return (ResourceError if error.errno in NO_ROOM else InputError)(f"{what}: {error.strerror}")
