"""Constants, segments, loads and stores, and the operations that compute nothing."""

import numpy as np

from tilewright.golden.pto.call import Call, Semantics
from tilewright.isa.dtypes import DTYPES, Array


def place(call: Call, role: str, dtype: np.dtype) -> Array:
    """The part of an operand's memory that the attributes name, as a view."""
    given, memory = call.attributes, np.ascontiguousarray(call[role]).reshape(-1).view(np.uint8)
    strides = [stride * dtype.itemsize for stride in given["strides"]]
    return np.ndarray(given["extent"], dtype, memory, given["offset"] * dtype.itemsize, strides)


def _load(call: Call) -> Array:
    return place(call, "from", DTYPES[call.type.dtype]).copy()


def _store(call: Call) -> tuple[()]:
    source = call["a" if "a" in call.operands else "x"]
    place(call, "into", source.dtype)[...] = source
    return ()


def _whole(call: Call) -> Array:
    whole = np.full(call.type.shape, call.op.operands["a"].type.pad or 0, call["a"].dtype)
    whole[tuple(map(slice, call["a"].shape))] = call["a"]
    return whole


SEMANTICS: dict[str, Semantics] = {
    "constant": lambda call: call.attributes["data"],
    "segment": lambda call: np.zeros(call.type.shape, DTYPES[call.type.dtype]),
    **dict.fromkeys(("read", "TLOAD"), _load),
    **dict.fromkeys(("write", "TSTORE"), _store),
    "element": lambda call: call.wrapped(place(call, "x", call["x"].dtype).reshape(1)),
    "scalar": lambda call: call.wrapped(np.array([call.attributes["value"]])),
    "tw.whole": _whole,
    "select": lambda call: call["a" if call.attributes["when"] else "b"],
    **dict.fromkeys(("let", "shape_hint", "shape_check", "barrier", "hint", "layer"), lambda call: ()),
}
