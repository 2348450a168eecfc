"""The user's cache: folders that are made once and named after all that went into them."""

import hashlib
import logging
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from tilewright.isa.resources import ResourceError, working_in
from tilewright.sim.progress import Progress

log = logging.getLogger(__name__)

_CHECKSUM = "checksum"


def cache_root() -> Path:
    return Path(os.environ.get("TILEWRIGHT_CACHE") or user_cache_path("tilewright")).absolute()


def cache_folder(kind: str) -> Path:
    """A writable folder of the cache."""
    folder = cache_root() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "Permission denied")
    except OSError as error:
        raise ResourceError(
            f"cannot write to the cache {folder}: {error.strerror}; set TILEWRIGHT_CACHE to another folder"
        ) from None
    return folder


def content_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:24]


def package_sources(*packages: str) -> list[bytes]:
    """The text of their modules."""
    sources = []
    for package in packages:
        found = find_spec(package)
        assert found and found.origin
        root = Path(found.origin).parent
        sources += [path.read_bytes() for path in sorted(root.rglob("*.py"))]
    return sources


def with_imports(sources: list[bytes], package: str) -> list[bytes]:
    """Adds the text of each module of `package` that they import, directly or not."""
    found = find_spec(package)
    assert found and found.origin
    pattern = re.compile(rf"from {re.escape(package)}(?:\.([\w.]+) import| import (\([^)]*|.*))".encode())
    sources, seen = list(sources), set()
    for source in sources:
        for module, names in pattern.findall(source):
            for name in [module] if module else re.findall(rb"\w+", names):
                path = Path(found.origin).parent / f"{name.decode().replace('.', '/')}.py"
                if path not in seen and path.is_file():
                    seen.add(path)
                    sources.append(path.read_bytes())
    return sources


def cached(kind: str, key: str, name: str, make: Callable[[Path], object]) -> Path:
    """The file `name` of an entry, which `make` writes to the path it is given if the cache lacks it.

    An entry appears by a rename, so it is whole or absent, and only one process makes it. One that was
    damaged later is made again.
    """
    if found := look_up(kind, key, name):
        return found
    folder = cache_folder(kind)
    entry, partial = folder / key, folder / f"{key}.partial"
    with working_in(folder), _locked(folder / f"{key}.lock"):
        if not look_up(kind, key, name):
            if os.path.exists(entry / _CHECKSUM):
                log.info("%s is damaged; making it again", entry / name)
            _remove(partial)
            partial.mkdir()
            try:
                make(partial / name)
                (partial / _CHECKSUM).write_bytes(_checksum(key, partial / name))
                _remove(entry)
                partial.rename(entry)
            finally:
                _remove(partial)
    return entry / name


def look_up(kind: str, key: str, name: str) -> Path | None:
    """The file `name` of an entry, if it is still as it was made."""
    entry = cache_root() / kind / key
    with suppress(OSError):
        if (entry / _CHECKSUM).read_bytes() == _checksum(key, entry / name):
            return entry / name
    return None


def _checksum(key: str, path: Path) -> bytes:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    executable = bool(path.stat().st_mode & stat.S_IXUSR)
    return f"version=1 key={key} sha256={digest} executable={executable:d}\n".encode()


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock, progress = FileLock(path), Progress("waiting", lambda: f"another process holds {path}")
    try:
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=1)
            progress.tick()
        yield
    finally:
        lock.release()
