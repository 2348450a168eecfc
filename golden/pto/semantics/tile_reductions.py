"""Tile operations that fold each row or column to one value, or spread one value along each."""

from functools import partial

import numpy as np

from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.semantics.tile_elementwise import binary, unary
from tilewright.golden.pto.tile_numbers import narrow, widen
from tilewright.isa.dtypes import Array


def _accumulate(step: np.ufunc, start: int, call: Call) -> Array:
    a, axis = call["a"], call.attributes["axis"]
    # Unlike `reduce`, `accumulate` has to work in order and to round each step.
    totals = step.accumulate(np.insert(a, 0, start, axis), axis, a.dtype)
    return narrow(widen(totals.take([-1], axis)), a.dtype)


def _ranks(call: Call, sign: int) -> Array:
    """Doubles in the order of TMAX, or of TMIN if `sign` is -1: the winner is the largest."""
    values = sign * call["a"].astype(np.float64)
    # No element is as near to zero as 1e-300, or finite and beyond 1e300.
    ranks = np.where(values == 0, np.copysign(1e-300, values), np.clip(values, -1e300, 1e300))
    return np.where(np.isnan(values), -np.inf, ranks)


def _position(sign: int, call: Call) -> Array:
    return np.asarray(_ranks(call, sign).argmax(call.attributes["axis"], keepdims=True))


def _index(sign: int, call: Call) -> Array:
    return call.wrapped(_position(sign, call))


def _extreme(sign: int, call: Call) -> Array:
    a = call["a"]
    return narrow(widen(np.take_along_axis(a, _position(sign, call), call.attributes["axis"])), a.dtype)


def _spread(name: str, call: Call) -> Array:
    return binary(name, call["a"], call["v"])


def _exponential(call: Call) -> Array:
    return unary("TEXP", binary("TSUB", call.wrapped(call["a"]), call.wrapped(call["v"])))


_BY_SUFFIX: dict[str, Semantics] = {
    "SUM": partial(_accumulate, np.add, 0),
    "PROD": partial(_accumulate, np.multiply, 1),
    "MAX": partial(_extreme, 1),
    "MIN": partial(_extreme, -1),
    "ARGMAX": partial(_index, 1),
    "ARGMIN": partial(_index, -1),
    "EXPAND": lambda call: np.broadcast_to(call["v"], call.type.shape).copy(),
    **{f"EXPAND{name}": partial(_spread, f"T{name}") for name in ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN")},
    "EXPANDEXPDIF": _exponential,
}
SEMANTICS = {
    prefix + suffix: meaning for prefix in ("TROW", "TCOL") for suffix, meaning in _BY_SUFFIX.items()
}
