"""Keeps every iteration's values for a dump, up to a limit."""

from collections.abc import Mapping

from tilewright.isa.dtypes import Array

#: Beyond either limit on values within loops, only the latest of each name is kept besides.
MAX_HISTORY_BYTES = 256 << 20
MAX_HISTORY_VALUES = 50_000


class History:
    def __init__(self) -> None:
        self.dropped = 0
        self._kept: list[tuple[str, Array]] = []
        self._latest: dict[str, tuple[str, Array]] = {}
        self._bytes = self._values = 0

    def add(self, label: str, indices: Mapping[str, int], array: Array) -> None:
        if not indices:
            self._kept.append((label, array))
            return
        entry = f"{label}[{','.join(f'{name}={index}' for name, index in indices.items())}]", array
        self._bytes, self._values = self._bytes + array.nbytes, self._values + 1
        if self._bytes <= MAX_HISTORY_BYTES and self._values <= MAX_HISTORY_VALUES:
            self._kept.append(entry)
        else:
            self.dropped += label in self._latest
            self._latest[label] = entry

    def arrays(self) -> dict[str, Array]:
        """A key that comes again gets a number."""
        arrays: dict[str, Array] = {}
        uses: dict[str, int] = {}
        for key, array in (*self._kept, *self._latest.values()):
            uses[key] = uses.get(key, 0) + 1
            arrays[key if uses[key] == 1 else f"{key}#{uses[key]}"] = array
        return arrays
