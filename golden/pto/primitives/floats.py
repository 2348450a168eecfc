"""Operations on floats."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from tilewright.golden.floats import sum_products
from tilewright.golden.pto.primitives.results import Operands, Semantics
from tilewright.golden.pto.primitives.windows import taps
from tilewright.golden.rounding import to_float, to_integer
from tilewright.golden.special import special
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Op


def _larger(a: Array, b: Array) -> Array:
    return np.where((a > b) | np.isnan(b) | (a == b) & np.signbit(b), a, b)


def _smaller(a: Array, b: Array) -> Array:
    return -_larger(-a, -b)


def _rounded(op: Op, value: Array) -> Array:
    return np.where(np.isnan(value), np.float32("nan"), value).astype(DTYPES[op.result.dtype])


def _clamped(op: Op, value: Array) -> Array:
    low, high = np.array([op.attributes.get("low", -np.inf), op.attributes.get("high", np.inf)], np.float32)
    return np.where(np.isnan(value), value, _larger(_smaller(value, high), low))


def _widened(op: Op, operands: Operands) -> list[Array]:
    scalar = [op.attributes["scalar"]] if "scalar" in op.attributes else []
    return [
        np.asarray(x, np.float32) for x in (*(operands[role] for role in "ab" if role in operands), *scalar)
    ]


def _map(function: Callable[..., Array], op: Op, operands: Operands) -> Array:
    return _rounded(op, function(*_widened(op, operands)))


def _compare(op: Op, operands: Operands) -> Array:
    a, b = _widened(op, operands)
    outcome = np.select([a < b, a == b, a > b], [1, 2, 4], 8)
    return np.asarray(outcome & op.attributes["holds"] != 0).astype(DTYPES[op.result.dtype])


def _convert(op: Op, operands: Operands) -> Array:
    a = operands["a"] if op.name == "itof" else _clamped(op, operands["a"].astype(np.float32))
    mode = op.attributes.get("rmode", "rne")
    if op.name == "fcvt" and mode == "rne":
        return _rounded(op, a)
    return to_float(a.astype(np.float64), DTYPES[op.result.dtype], mode)


def _to_integer(op: Op, operands: Operands) -> Array:
    mode, saturate = op.attributes.get("rmode", "rtz"), bool(op.attributes.get("sat"))
    return to_integer(operands["a"].astype(np.float64), DTYPES[op.result.dtype], mode, saturate=saturate)


def _pool(fold: Callable[[Array, Array], Array], op: Op, operands: Operands) -> Array:
    x = operands["x"]
    folded, started = np.zeros(op.result.shape, x.dtype), np.zeros(op.result.shape, bool)
    for _, _, pixels, values in taps(op, x, op.attributes["window"]):
        step = _rounded(op, fold(folded[pixels].astype(np.float32), values.astype(np.float32)))
        folded[pixels], started[pixels] = np.where(started[pixels], step, values), True
    return folded


def _finish(op: Op, operands: Operands, sums: Array) -> Array:
    return _rounded(op, _clamped(op, sums + operands["bias"].reshape(-1) if "bias" in operands else sums))


def _matmul(op: Op, operands: Operands) -> Array:
    x, w = (operands[role].astype(np.float32) for role in "xw")
    return _finish(op, operands, sum_products(np.zeros((), np.float32), x, w))


def _conv2d(op: Op, operands: Operands) -> Array:
    (x, w), groups = (operands[role].astype(np.float32) for role in "xw"), op.attributes["groups"]
    sums = np.zeros(op.result.shape, np.float32)

    def by_group(array: Array) -> Array:
        return array.reshape(-1, groups, array.shape[-1] // groups).swapaxes(0, 1)

    for ky, kx, pixels, values in taps(op, x, w.shape[:2]):
        added = sum_products(by_group(sums[pixels]), by_group(values), by_group(w[ky, kx]))
        sums[pixels] = added.swapaxes(0, 1).reshape(*values.shape[:3], -1)
    return _finish(op, operands, sums)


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
SEMANTICS: dict[str, Semantics] = {
    **{name: partial(_map, function) for name, function in _MAPS.items()},
    "fcmp": _compare,
    "fcvt": _convert,
    "itof": _convert,
    "ftoi": _to_integer,
    "reinterpret": lambda op, operands: operands["a"].view(DTYPES[op.result.dtype]),
}
#: These take the place of the integer operations of their names where `x` is a float.
OF_FLOATS: dict[str, Semantics] = {
    "pool_sum": partial(_pool, np.add),
    "pool_prod": partial(_pool, np.multiply),
    "pool_max": partial(_pool, _larger),
    "pool_min": partial(_pool, _smaller),
    "matmul": _matmul,
    "conv2d": _conv2d,
}
