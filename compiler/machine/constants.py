"""The constants segment. Each tile is stored just as the scratchpad wants it, so its load is one row."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Op, dense_strides
from tilewright.isa.pto.scalars import Atom, Number, Scalar, split, weighted_sum


class ConstantPool:
    def __init__(self, constants: Mapping[str, Array], alignment: int) -> None:
        self._constants = {name: np.ascontiguousarray(data).reshape(-1) for name, data in constants.items()}
        self._alignment = alignment
        self._offsets: dict[bytes, int] = {}
        self._whole: dict[str, int] = {}
        self.data = bytearray()

    def add(self, loads: Sequence[Op]) -> Number:
        """The offset of those loads' tiles, end to end. In a loop, each round's follow the last's."""
        counters = list(
            dict.fromkeys(atom for load in loads for atom, _ in split(load.attributes["offset"])[1])
        )[::-1]
        counts = tuple(atom.high + 1 for atom in counters)
        packed = np.concatenate([self._tiles(load, counters) for load in loads], axis=1)
        steps = [
            (Scalar.of(atom), stride * packed.shape[1])
            for atom, stride in zip(counters, dense_strides(counts), strict=True)
        ]
        return weighted_sum((self._append(packed.tobytes()), 1), *steps)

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

    def _tiles(self, load: Op, counters: Sequence[Atom]) -> Array:
        """The bytes of its tile in each round."""
        tensor, (offset, terms) = load.operands["from"], split(load.attributes["offset"])
        flat = self._constants[tensor.name].view(DTYPES[tensor.dtype])
        shape = (*(atom.high + 1 for atom in counters), *load.result.shape)
        strides = (*(dict(terms).get(atom, 0) for atom in counters), *load.attributes["strides"])
        tiles = np.ndarray(
            shape, flat.dtype, flat, offset * flat.itemsize, [s * flat.itemsize for s in strides]
        )
        return np.ascontiguousarray(tiles).reshape(-1).view(np.uint8).reshape(-1, load.result.type.bytes)
