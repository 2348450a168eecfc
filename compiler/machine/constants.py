"""The constants segment. Each tile is stored just as the scratchpad wants it, so its load is one row."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Op


class ConstantPool:
    def __init__(self, constants: Mapping[str, Array], alignment: int) -> None:
        self._constants = {name: np.ascontiguousarray(data).reshape(-1) for name, data in constants.items()}
        self._alignment = alignment
        self._offsets: dict[bytes, int] = {}
        self._whole: dict[str, int] = {}
        self.data = bytearray()

    def add(self, loads: Sequence[Op]) -> int:
        """The offset of the tiles of those loads, end to end."""
        return self._append(b"".join(map(self._tile, loads)))

    def add_whole(self, name: str) -> int:
        if name not in self._whole:
            self._whole[name] = self._append(self._constants[name].tobytes())
        return self._whole[name]

    def _append(self, packed: bytes) -> int:
        if packed not in self._offsets:
            self.data += bytes(-len(self.data) % self._alignment)
            self._offsets[packed] = len(self.data)
            self.data += packed
        return self._offsets[packed]

    def _tile(self, load: Op) -> bytes:
        tensor = load.operands["tensor"]
        flat = self._constants[tensor.name].view(DTYPES[tensor.dtype])
        strides = tuple(stride * flat.itemsize for stride in load.attributes["strides"])
        return np.ndarray(
            load.result.shape, flat.dtype, flat, load.attributes["offset"] * flat.itemsize, strides
        ).tobytes()
