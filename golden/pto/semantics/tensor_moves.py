"""Tensor operations that only move elements."""

import numpy as np

from tilewright.golden.pto.call import Call, Semantics
from tilewright.isa.dtypes import Array


def _slice(call: Call) -> Array:
    axes = zip(*(call.attributes[key] for key in ("starts", "sizes", "steps")), strict=True)
    return np.array(call["x"][np.ix_(*(start + step * np.arange(size) for start, size, step in axes))])


def _transpose(call: Call) -> Array:
    return call["x"].transpose(call.attributes["order"])


SEMANTICS: dict[str, Semantics] = {
    "copy": lambda call: call["x"].copy(),
    **dict.fromkeys(("reshape", "tw.reshape"), lambda call: call["x"].reshape(call.type.shape)),
    "slice": _slice,
    "transpose": _transpose,
    "layout_transform": _transpose,
}
