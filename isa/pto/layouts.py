"""How each layout stores a tensor. Only a program's inputs and outputs are stored that way."""

from dataclasses import dataclass

import numpy as np

from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Type

BLOCK_ROWS, BLOCK_BYTES = 16, 32
#: The least and the most axes that each layout takes.
RANKS = {"row": (0, 16), "col": (2, 16), **dict.fromkeys(("nchw", "nhwc", "nc1hwc0"), (4, 4))}
RANKS |= {"nz": (2, 2), "zn": (2, 2)}


@dataclass(frozen=True)
class Storage:
    """Pad with zeros to `padded`, reshape to `split`, and take the axes in `order`."""

    padded: tuple[int, ...]
    split: tuple[int, ...]
    order: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.split[axis] for axis in self.order)


def storage(kind: Type) -> Storage:
    shape, wide = kind.shape, BLOCK_BYTES // item_bytes(kind.dtype)
    axes = tuple(range(len(shape)))
    match kind.layout:
        case "col":
            return Storage(shape, shape, (*axes[:-2], axes[-1], axes[-2]))
        case "nc1hwc0":
            groups = ceil_div(shape[1], wide)
            return Storage(
                (shape[0], groups * wide, *shape[2:]), (shape[0], groups, wide, *shape[2:]), (0, 1, 3, 4, 2)
            )
        case "nz" | "zn":
            rows, columns = ceil_div(shape[0], BLOCK_ROWS), ceil_div(shape[1], wide)
            order = (2, 0, 1, 3) if kind.layout == "nz" else (0, 2, 3, 1)
            return Storage((rows * BLOCK_ROWS, columns * wide), (rows, BLOCK_ROWS, columns, wide), order)
    return Storage(shape, shape, axes)


def pack(kind: Type, array: Array) -> Array:
    stored = storage(kind)
    padded = np.zeros(stored.padded, array.dtype)
    padded[tuple(map(slice, kind.shape))] = array
    return padded.reshape(stored.split).transpose(stored.order).copy()


def unpack(kind: Type, array: Array) -> Array:
    stored = storage(kind)
    padded = array.transpose(np.argsort(stored.order)).reshape(stored.padded)
    return np.array(padded[tuple(map(slice, kind.shape))], order="C")
