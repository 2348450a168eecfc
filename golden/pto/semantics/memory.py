"""Constants, segments, loads, stores and other moves, and the operations that compute nothing."""

from collections.abc import Sequence

import numpy as np

from tilewright.golden.pto.call import Call, Fault, Semantics
from tilewright.isa.dtypes import DTYPES, Array


def strided(
    memory: Array, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype
) -> Array:
    """Elements `offset + index . strides` of the memory seen as `dtype`, as a view."""
    data = np.ascontiguousarray(memory).reshape(-1).view(np.uint8)
    return np.ndarray(
        shape, dtype, data, offset * dtype.itemsize, [stride * dtype.itemsize for stride in strides]
    )


def _place(call: Call, role: str, shape: Sequence[int], dtype: np.dtype) -> Array:
    return strided(call[role], call.attributes["offset"], shape, call.attributes["strides"], dtype)


def _load(call: Call) -> Array:
    role, dtype, sizes = (
        "from" if "from" in call.operands else "x",
        DTYPES[call.type.dtype],
        call.attributes.get("sizes"),
    )
    if not sizes:
        return _place(call, role, call.type.shape, dtype).copy()
    result = np.full(call.type.shape, fill_of(call.attributes["fill"], dtype), dtype)
    if all(sizes):
        result[tuple(map(slice, sizes))] = _place(call, role, sizes, dtype)
    return result


def fill_of(number: float, dtype: np.dtype) -> Array:
    """Beyond the range of an integer type, the end of that."""
    if dtype.kind in "iu":
        return np.array(min(max(np.nan_to_num(number), np.iinfo(dtype).min), np.iinfo(dtype).max)).astype(
            dtype
        )
    with np.errstate(over="ignore"):
        return np.array(number).astype(dtype)


def _store(call: Call) -> tuple[()]:
    source = call["a" if "a" in call.operands else "x"]
    source = source[tuple(map(slice, sizes))] if (sizes := call.attributes.get("sizes")) else source
    if source.size:
        _place(call, "into", source.shape, source.dtype)[...] = source
    return ()


def _segment(call: Call) -> Array:
    shape, dtype = call.type.shape, DTYPES[call.type.dtype]
    if "over" in call.operands:
        return call["over"].copy().reshape(-1).view(dtype).reshape(shape)
    bits = np.full(shape or 1, call.attributes.get("fill", 0), np.int64).astype(f"u{dtype.itemsize}")
    return bits.view(dtype).reshape(shape)


def _take(call: Call) -> Array:
    indices = call["indices"] if "indices" in call.operands else np.array(call.attributes["indices"])
    axis = call.attributes["axis"]
    if indices.min() < 0 or indices.max() >= call["x"].shape[axis]:
        raise Fault(f"has an index outside axis {axis}", f"each lies from 0 to {call['x'].shape[axis] - 1}")
    return np.take(call["x"], indices.reshape(-1), axis)


def _assemble(call: Call) -> Array:
    given = call.attributes
    result = np.full(call.type.shape, given.get("fill", 0), DTYPES[call.type.dtype])
    for index, (offset, strides) in enumerate(zip(given["offsets"], given["strides"], strict=True)):
        part = call[f"x{index}"]
        strided(result, offset, part.shape, strides, result.dtype)[...] = part
    return result


def _host(call: Call) -> tuple[Array, ...]:
    if call.host is None:
        raise Fault("has no host to run on", "run the program with `tilewright.run`")
    return tuple(call.host(call.op, list(call.operands.values())))


def _whole(call: Call) -> Array:
    whole = np.full(call.type.shape, call.op.operands["a"].type.pad or 0, call["a"].dtype)
    whole[tuple(map(slice, call["a"].shape))] = call["a"]
    return whole


SEMANTICS: dict[str, Semantics] = {
    "constant": lambda call: call.attributes["data"],
    "segment": _segment,
    "take": _take,
    "assemble": _assemble,
    "bitcast": lambda call: np.frombuffer(call["x"].tobytes(), DTYPES[call.type.dtype]).reshape(
        call.type.shape
    ),
    "host": _host,
    **dict.fromkeys(("read", "TLOAD", "view"), _load),
    **dict.fromkeys(("write", "TSTORE"), _store),
    "element": lambda call: call.wrapped(_place(call, "x", (), call["x"].dtype).reshape(1)),
    "scalar": lambda call: call.wrapped(np.array([call.attributes["value"]])),
    "tw.whole": _whole,
    "select": lambda call: call["a" if call.attributes["when"] else "b"],
    **dict.fromkeys(("let", "shape_hint", "shape_check", "barrier", "hint", "layer"), lambda call: ()),
    "last_iteration": lambda call: (),
}
