"""The primitives on floats, and the pools."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from tilewright.golden.floats import sum_products
from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.windows import taps
from tilewright.golden.rounding import to_float, to_integer
from tilewright.golden.special import special
from tilewright.isa.dtypes import DTYPES, FLOATS, Array
from tilewright.isa.pto.operations import FLOAT_LANE_NAMES, FLOAT_MATRIX_NAMES, POOL_NAMES


def _larger(a: Array, b: Array) -> Array:
    return np.where((a > b) | np.isnan(b) | (a == b) & np.signbit(b), a, b)


def _smaller(a: Array, b: Array) -> Array:
    return -_larger(-a, -b)


def _rounded(call: Call, value: Array) -> Array:
    return np.where(np.isnan(value), np.float32("nan"), value).astype(DTYPES[call.type.dtype])


def _clamped(call: Call, value: Array) -> Array:
    low, high = np.array(
        [call.attributes.get("low", -np.inf), call.attributes.get("high", np.inf)], np.float32
    )
    return np.where(np.isnan(value), value, _larger(_smaller(value, high), low))


def _widened(call: Call) -> list[Array]:
    scalar = [call.attributes["scalar"]] if "scalar" in call.attributes else []
    return [
        np.asarray(x, np.float32) for x in (*(call[role] for role in "ab" if role in call.operands), *scalar)
    ]


def _map(function: Callable[..., Array], call: Call) -> Array:
    return _rounded(call, function(*_widened(call)))


def _compare(call: Call) -> Array:
    a, b = _widened(call)
    outcome = np.select([a < b, a == b, a > b], [1, 2, 4], 8)
    return np.asarray(outcome & call.attributes["holds"] != 0).astype(DTYPES[call.type.dtype])


def _convert(call: Call) -> Array:
    a = call["a"] if call.op.name.endswith("itof") else _clamped(call, call["a"].astype(np.float32))
    mode = call.attributes.get("rmode", "rne")
    if call.op.name.endswith("fcvt") and mode == "rne":
        return _rounded(call, a)
    return to_float(a.astype(np.float64), DTYPES[call.type.dtype], mode)


def _to_integer(call: Call) -> Array:
    mode, saturate = call.attributes.get("rmode", "rtz"), bool(call.attributes.get("sat"))
    return to_integer(call["a"].astype(np.float64), DTYPES[call.type.dtype], mode, saturate=saturate)


def _pool(call: Call) -> Array:
    x, kind = call["x"], POOL_NAMES[call.op.name]
    folded, started = np.zeros(call.type.shape, DTYPES[call.type.dtype]), np.zeros(call.type.shape, bool)
    for _, _, pixels, values in taps(call, x, call.attributes["window"]):
        if call.type.dtype in FLOATS:
            step = _rounded(
                call, _FOLDS[kind][1](folded[pixels].astype(np.float32), values.astype(np.float32))
            )
        else:
            step = call.wrapped(_FOLDS[kind][0](folded[pixels].astype(np.int64), values))
        folded[pixels], started[pixels] = np.where(started[pixels], step, values), True
    return folded


def _matrix(call: Call) -> Array:
    x, w = (call[role].astype(np.float32) for role in "xw")
    sums = call["sums"].copy() if "sums" in call.operands else np.zeros(call.type.shape, np.float32)

    def by_group(array: Array) -> Array:
        groups = call.attributes["groups"]
        return array.reshape(-1, groups, array.shape[-1] // groups).swapaxes(0, 1)

    if FLOAT_MATRIX_NAMES[call.op.name] == "fmatmul":
        sums = sum_products(sums, x, w)
    else:
        for ky, kx, pixels, values in taps(call, x, w.shape[:2]):
            added = sum_products(by_group(sums[pixels]), by_group(values), by_group(w[ky, kx]))
            sums[pixels] = added.swapaxes(0, 1).reshape(*values.shape[:3], -1)
    return _rounded(
        call, _clamped(call, sums + call["bias"].reshape(-1) if "bias" in call.operands else sums)
    )


#: For integers and for floats.
_FOLDS: Mapping[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "pool_sum": (np.add, np.add),
    "pool_prod": (np.multiply, np.multiply),
    "pool_max": (np.maximum, _larger),
    "pool_min": (np.minimum, _smaller),
}
_MAPS: Mapping[str, Callable[..., Array]] = {
    "fadd": np.add,
    "fsub": np.subtract,
    "fmul": np.multiply,
    "fdiv": np.divide,
    "fmax": _larger,
    "fmin": _smaller,
    "fsqrt": np.sqrt,
    "frecip": np.reciprocal,
    **{name: partial(special, name) for name in ("frsqrt", "fexp", "flog", "ftanh", "ferf")},
}
_LANES: dict[str, Semantics] = {
    **{name: partial(_map, function) for name, function in _MAPS.items()},
    "fcmp": _compare,
    "fcvt": _convert,
    "itof": _convert,
    "ftoi": _to_integer,
    "reinterpret": lambda call: call["a"].view(DTYPES[call.type.dtype]),
}
SEMANTICS: dict[str, Semantics] = {
    **dict.fromkeys(FLOAT_MATRIX_NAMES, _matrix),
    **dict.fromkeys(POOL_NAMES, _pool),
    **{name: _LANES[primitive] for name, primitive in FLOAT_LANE_NAMES.items()},
}
