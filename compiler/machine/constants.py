"""The constants segment. Each tile is stored just as the scratchpad wants it, so its load is one row."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilewright.compiler.machine.packing import Code, choose_code, pack
from tilewright.compiler.plan.cost import load_word_cycles, unpack_overhead
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.machine import Architecture
from tilewright.isa.numbers import round_up
from tilewright.isa.pto.ir import Op, dense_strides
from tilewright.isa.pto.scalars import Atom, Number, Scalar, split, weighted_sum


class Stored(NamedTuple):
    """Where constants lie in their segment, and if they are compressed, the other fields of their load."""

    offset: Number
    stream: Mapping[str, int] | None = None


class ConstantPool:
    def __init__(self, constants: Mapping[str, Array], arch: Architecture) -> None:
        self._constants = {name: np.ascontiguousarray(data).reshape(-1) for name, data in constants.items()}
        self._arch, self._alignment = arch, arch.bus_bytes
        self._offsets: dict[bytes, int] = {}
        self._whole: dict[str, int] = {}
        self.data = bytearray()

    def add(self, loads: Sequence[Op], *, compress: bool) -> Stored:
        """Those loads' tiles, end to end. In a loop, each round's follow the last's."""
        counters = list(
            dict.fromkeys(atom for load in loads for atom, _ in split(load.attributes["offset"])[1])
        )[::-1]
        counts = tuple(atom.high + 1 for atom in counters)
        rounds, stream = np.concatenate([self._tiles(load, counters) for load in loads], axis=1), None
        if compress and (
            found := _compressed(self._arch, rounds.tobytes(), len(rounds), loads[0].result.type.bytes)
        ):
            stream, rounds = (
                {"length": rounds.shape[1], "size": found[1].shape[1], **found[0]._asdict()},
                found[1],
            )
        steps = [
            (Scalar.of(atom), stride * rounds.shape[1])
            for atom, stride in zip(counters, dense_strides(counts), strict=True)
        ]
        return Stored(weighted_sum((self._append(rounds.tobytes()), 1), *steps), stream)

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


# The same tiles come again for each band of a chain, and for each plan that is tried.
@lru_cache(maxsize=256)
def _compressed(arch: Architecture, data: bytes, count: int, alike: int) -> tuple[Code, Array] | None:
    """A stream for each of `count` rounds, all of one length, if they load sooner than the bytes would."""
    rounds, lanes = np.frombuffer(data, np.uint8).reshape(count, -1), arch.line_bytes
    byte_cycles = load_word_cycles(arch, constants=True) / arch.bus_bytes
    most = rounds.shape[1] - unpack_overhead(arch) / byte_cycles
    if most <= 0 or rounds.shape[1] / lanes > rounds.shape[1] * byte_cycles:
        return None
    code, size = choose_code(rounds, alike, lanes)
    if size >= most:
        return None
    streams = [pack(each, code, lanes) for each in rounds]
    size = round_up(max(map(len, streams)), arch.bus_bytes)
    padded = np.frombuffer(b"".join(each.ljust(size, b"\0") for each in streams), np.uint8)
    return (code, padded.reshape(count, size)) if size < rounds.shape[1] else None
