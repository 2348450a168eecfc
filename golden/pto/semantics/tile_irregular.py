"""Generators, histograms, quantisation, sorts, and operations by row index or on unequal tiles."""

import numpy as np

from tilewright.golden.pto.call import Call, Fault, Semantics
from tilewright.golden.pto.semantics.tile_elementwise import binary
from tilewright.golden.pto.tile_numbers import multiply_add, widen
from tilewright.golden.rounding import to_float, to_integer
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.signatures.tile_irregular import PARTIAL


def _count(call: Call) -> Array:
    steps = np.arange(call.type.shape[1])[None]
    return call.wrapped(call.attributes["start"] % 2**32 + (-steps if call.attributes["down"] else steps))


def _triangle(call: Call) -> Array:
    rows, columns = np.indices(call.type.shape, sparse=True)
    k = call.attributes["k"]
    return call.wrapped(columns - rows >= k if call.attributes["upper"] else columns - rows <= k)


def _histogram(call: Call) -> Array:
    a, byte = call["a"], call.attributes["byte"]
    kept = np.ones(a.shape, bool)
    for higher in range(byte + 1, a.itemsize):
        kept &= a >> 8 * higher & 255 == (
            call["f"][3 - higher, 0] if a.itemsize == 4 else call["f"][: len(a), :1]
        )
    counts = np.zeros(call.type.shape, np.int64)
    np.add.at(counts, (np.nonzero(kept)[0], a[kept] >> 8 * byte & 255), 1)
    return call.wrapped(counts.cumsum(axis=1))


def _quantise(call: Call) -> Array:
    given = call.attributes
    product = widen(call["a"]) * given["multiplier"]
    if not given["sat"]:
        # Such a product is whole, and its high bits would crowd `zero` out of a double.
        product = np.where(np.isfinite(product) & (abs(product) >= 2.0**48), np.fmod(product, 256), product)
    total = multiply_add(product, np.array(1.0), np.array(float(given["zero"])))
    return to_integer(total, DTYPES[call.type.dtype], given["rmode"], saturate=given["sat"])


def _dequantise(call: Call) -> Array:
    given = call.attributes
    return to_float((widen(call["a"]) - given["zero"]) * given["multiplier"], DTYPES["f32"], given["rmode"])


def _order(call: Call, x: Array) -> Array:
    """NumPy puts NaNs last, and lets the zeros tie."""
    return np.argsort(-widen(x) if call.attributes["down"] else widen(x), axis=1, kind="stable")


def _sort(call: Call) -> tuple[Array, Array]:
    a, width = call["a"], call.attributes["width"]
    firsts = range(0, a.shape[1], width)
    order = np.concatenate([_order(call, a[:, first : first + width]) for first in firsts], axis=1)
    return np.take_along_axis(a, order + np.arange(a.shape[1]) // width * width, 1), order.astype(np.uint32)


def _merge(call: Call) -> Array:
    for role in ("a", "b"):
        if (np.diff(_order(call, call[role])) != 1).any():
            way = "falling" if call.attributes["down"] else "rising"
            raise Fault(f"is given an unsorted row as `{role}`", f"each row must be {way}, with NaNs last")
    both = np.concatenate([call["a"], call["b"]], axis=1)
    return np.take_along_axis(both, _order(call, both), 1)


def _targets(call: Call, rows: int) -> tuple[Array, Array]:
    index = widen(call["idx"])
    if (bad := index[(index < 0) | (index >= rows)]).size:
        raise Fault("has an index outside the valid rows", f"{bad[0]} is one; they lie from 0 to {rows - 1}")
    return index, np.arange(index.shape[1])


def _scatter(call: Call) -> Array:
    result, targets = np.zeros(call.type.shape, call["a"].dtype), _targets(call, call.type.shape[0])
    if not np.diff(np.sort(targets[0], axis=0), axis=0).all():
        raise Fault("writes an element twice", "the indices in each column must differ")
    result[targets] = call["a"]
    return result


def _partial(call: Call) -> Array:
    shared = tuple(map(slice, map(min, call["a"].shape, call["b"].shape)))
    result = call["a" if call["a"].shape == call.type.shape else "b"].copy()
    result[shared] = binary(PARTIAL[call.op.name], call["a"][shared], call["b"][shared])
    return result


SEMANTICS: dict[str, Semantics] = {
    "TCI": _count,
    "TTRI": _triangle,
    "THISTOGRAM": _histogram,
    "TQUANT": _quantise,
    "TDEQUANT": _dequantise,
    "TSORT": _sort,
    "TMRGSORT": _merge,
    "TGATHER": lambda call: call["a"][_targets(call, len(call["a"]))],
    "TSCATTER": _scatter,
    **dict.fromkeys(PARTIAL, _partial),
}
