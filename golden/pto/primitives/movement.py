"""Operations that move elements without changing them."""

from collections.abc import Sequence

import numpy as np

from tilewright.golden.pto.primitives.results import Operands, Semantics
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Op


def flat_indices(offset: int, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """`offset + index . strides` for every index in `shape`."""
    indices = np.asarray(offset, np.int64)
    for size, stride in zip(shape, strides, strict=True):
        indices = indices[..., None] + np.arange(size) * stride
    if indices.min() < 0:
        raise IndexError(f"element {indices.min()} lies before the start of the tensor")
    return indices


def _view(op: Op, operands: Operands) -> Array:
    indices = flat_indices(op.attributes["offset"], op.result.shape, op.attributes["strides"])
    return np.asarray(operands["x"].reshape(-1)[indices])


def _take(op: Op, operands: Operands) -> Array:
    return np.take(operands["x"], op.attributes["indices"], op.attributes["axis"])


def _assemble(op: Op, operands: Operands) -> Array:
    given = op.attributes
    result = np.full(op.result.type.elements, given.get("fill", 0), DTYPES[op.result.dtype])
    for index, (offset, strides) in enumerate(zip(given["offsets"], given["strides"], strict=True)):
        part = operands[f"x{index}"]
        result[flat_indices(offset, part.shape, strides)] = part
    return result.reshape(op.result.shape)


def _bitcast(op: Op, operands: Operands) -> Array:
    return np.frombuffer(operands["x"].tobytes(), DTYPES[op.result.dtype]).reshape(op.result.shape)


SEMANTICS: dict[str, Semantics] = {
    "reshape": lambda op, operands: operands["x"].reshape(op.result.shape),
    "bitcast": _bitcast,
    "view": _view,
    "take": _take,
    "assemble": _assemble,
}
