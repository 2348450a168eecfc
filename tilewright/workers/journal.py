"""The results so far, a JSON object to a line, and the files that came with them."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from tilewright.files import allow_update, read_bytes, reserve, write_error, write_folder
from tilewright.isa.errors import InputError
from tilewright.workers.task import KEPT, Answer, Result, Task

VERSION = 1
NAME = "journal.jsonl"


class Journal:
    """Lines are only ever added. One that is torn, damaged or of another version is passed over."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / NAME

    def reusable(self, tasks: dict[str, Task], environment: str) -> dict[str, Result]:
        """By name, the last result of each of `tasks`, which are by key, unless it was an error."""
        found = {}
        for line in read_bytes(self._path).splitlines() if self._path.exists() else ():
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                entry = json.loads(line)
                if (entry["version"], entry["environment"]) != (VERSION, environment):
                    continue
                name = tasks[entry["key"]].name
                kept = self._kept(name, entry["key"]) if entry["files"] else None
                whole = kept is None or all((kept / file).is_file() for file in entry["files"])
                seconds, worker = float(entry["seconds"]), str(entry["worker"])
                found[name] = Result(name, entry["value"], None, seconds, worker, kept, reused=True)
                if entry["error"] is not None or not whole:
                    del found[name]
        return found

    def add(self, key: str, answer: Answer) -> Result:
        result = answer.result
        if answer.files:
            kept = self._kept(result.name, key)
            write_folder(kept, {Path(name).name: data for name, data in answer.files.items()})
            result = replace(result, kept=kept)
        entry = {"version": VERSION, "key": key, "environment": answer.environment, "files": [*answer.files]}
        entry |= {name: getattr(result, name) for name in ("name", "value", "error", "seconds", "worker")}
        try:
            with self._path.open("a+b") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" * torn + json.dumps(entry).encode() + b"\n")
        except OSError as error:
            raise write_error(f"cannot write {self._path}", error) from None
        return result

    def _kept(self, name: str, key: str) -> Path:
        words = "-".join(re.findall(r"[A-Za-z0-9]+", name)) or "task"
        return self._folder / KEPT / f"{words[:100]}-{key[:8]}"


@contextmanager
def journal_in(folder: Path) -> Iterator[Journal]:
    """Makes the folder, and keeps any other run out of it."""
    write_folder(folder, {})
    reserve(folder / NAME)
    allow_update(folder / NAME)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is using {folder}; give this one a folder of its own") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield Journal(folder.absolute())
    finally:
        lock.release()
