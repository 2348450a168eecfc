"""Tells a full disk, or a limit on the process, from a fault of the design or of the user's input."""

import errno
import os
import re
import resource
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tilewright.isa.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
#: A tool that runs out of room removes some of its files as it ends, so a full disk need not be at zero.
_NEARLY_FULL_BYTES = 1 << 20
_NO_MEMORY = re.compile(
    r"cannot allocate|unable to allocate|failed to allocate|memory allocation|out of memory|memory exhausted"
    r"|MemoryError|bad_alloc|mmap failed|failed to map|(?:start new|spawn) thread|pthread_create"
    r"|Resource temporarily unavailable|without (?:setting an )?exception",
    re.IGNORECASE,
)


class ResourceError(InputError):
    """The computer lacks disk space or memory. Nothing follows from it about the design or the input."""


def no_room(folder: Path, reason: str) -> ResourceError:
    # Our temporary folders are gone by the time that the message is read.
    ours = [part for part in (folder, *folder.parents) if re.fullmatch(r"tilewright-\w+-\w{8}", part.name)]
    if not ours:
        return ResourceError(f"cannot write in {folder}: {reason}")
    return ResourceError(f"cannot write in the temporary folder {ours[-1].parent} (TMPDIR): {reason}")


def check_room(folder: Path, said: str = "") -> None:
    """Raises if what a tool wrote in `folder` may be cut off. Not every tool notices; `said` is its log."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    if limit != resource.RLIM_INFINITY and (
        os.strerror(errno.EFBIG) in said or "File size limit exceeded" in said or limit in _file_sizes(folder)
    ):
        raise no_room(folder, f"a file reached the limit of {limit:,} bytes (ulimit -f)")
    for code in NO_ROOM:
        if os.strerror(code) in said:
            raise no_room(folder, os.strerror(code))
    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        # A file system without a size reports zeros.
        if usage.total and usage.free < _NEARLY_FULL_BYTES:
            raise no_room(folder, os.strerror(errno.ENOSPC))


def check_memory(said: str) -> None:
    """Raises if `said`, an error or the log of a tool that failed, comes of a cap on the process's memory."""
    for kind, what, flag in ((resource.RLIMIT_AS, "address space", "v"), (resource.RLIMIT_DATA, "data", "d")):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY and _NO_MEMORY.search(said):
            raise ResourceError(
                f"out of memory: {what} is capped at {limit >> 10} KiB (ulimit -{flag}); raise the cap"
                + ", as Yosys reserves over 8 GiB, though it uses little of that" * ("wasmtime" in said)
            )


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """A failure of the block becomes a `ResourceError` if `folder` is full, or memory has run out."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        check_room(folder, str(error))
        check_memory(str(error))
        raise


@contextmanager
def temporary_folder(purpose: str, parent: str | None = None) -> Iterator[Path]:
    """A folder for the block to be `working_in`."""
    with working_in(Path(parent or tempfile.gettempdir())):
        made = tempfile.TemporaryDirectory(
            prefix=f"tilewright-{purpose}-", dir=parent, ignore_cleanup_errors=True
        )
    with made as name, working_in(Path(name)):
        yield Path(name)


def _file_sizes(folder: Path) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                yield os.lstat(os.path.join(parent, name)).st_size
