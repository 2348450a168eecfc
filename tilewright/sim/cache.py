"""The user's cache: folders that are made once and named after all that went into them."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from tilewright.isa.errors import InputError
from tilewright.sim.progress import Progress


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
        raise InputError(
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

    An entry appears by a rename, so it is whole or absent, and only one process makes it.
    """
    entry = cache_root() / kind / key
    if (entry / name).is_file():
        return entry / name
    with _locked(cache_folder(kind) / f"{key}.lock"):
        if not (entry / name).is_file():
            partial = entry.with_suffix(".partial")
            for leftover in (partial, entry):
                shutil.rmtree(leftover, ignore_errors=True)
            partial.mkdir()
            try:
                make(partial / name)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return entry / name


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
