"""Writes a line of JSON for each operation or instruction."""

import json
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.debugger.target import Event, Place, Variable, Write
from tilewright.debugger.views import as_bytes, plain
from tilewright.files import replacing

#: Larger results and writes have only their checksums.
MAX_TRACED_BYTES = 1024


class Trace:
    """The file takes its place at `close`, and never after `abandon` or an error."""

    def __init__(self, path: Path) -> None:
        self.path, self.records = path, 0
        self._stack, self._pending = ExitStack(), list[str]()
        self._file = self._stack.enter_context(replacing(path))

    def add(self, event: Event) -> None:
        results = [_result(definition.new) for definition in event.results]
        self._add(event.place, results=results, writes=[_write(w) for w in event.writes if w.new.size])

    def add_fault(self, place: Place, fault: str) -> None:
        self._add(place, results=[], writes=[], fault=fault)

    def _add(self, place: Place, **parts: Any) -> None:
        self._pending.append(json.dumps({"index": self.records, "place": place.to_json(), **parts}) + "\n")
        self.records += 1

    def flush(self) -> None:
        """Apart from `add`, so that a full disk does not break off a step."""
        with self._stack:
            self._file.write("".join(self._pending).encode())
            self._pending.clear()
            kept = self._stack.pop_all()
        self._stack = kept

    def close(self) -> None:
        self.flush()
        self._stack.close()

    def abandon(self, error: BaseException) -> None:
        self._stack.__exit__(type(error), error, error.__traceback__)


def _result(variable: Variable) -> dict[str, Any]:
    kind, array = variable.type, variable.array
    record = {"name": variable.name, "type": str(kind) if kind.shape else kind.dtype}
    values = {"values": plain(array).tolist()} if array.nbytes <= MAX_TRACED_BYTES else {}
    return record | {"crc32": zlib.crc32(as_bytes(array).data)} | values


def _write(write: Write) -> dict[str, Any]:
    addresses = write.addresses
    record = {
        "memory": write.memory,
        "start": int(addresses.min()),
        "end": int(addresses.max()) + 1,
        "bytes": addresses.size,
        "crc32": zlib.crc32(as_bytes(write.new).data),
    }
    if addresses.size > MAX_TRACED_BYTES:
        return record
    edges = np.flatnonzero(np.diff(addresses) != 1) + 1
    runs = zip(np.split(addresses, edges), np.split(write.new, edges), strict=True)
    return record | {"runs": [[int(run[0]), data.tobytes().hex()] for run, data in runs]}
