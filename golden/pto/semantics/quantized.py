"""The primitives on integers."""

import numpy as np
from numpy.typing import ArrayLike

from tilewright.golden.numerics import exact_matmul, leading_zeros, scale, wrap
from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.windows import taps
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.operations import LANE_NAMES, MATRIX_NAMES


def _requantized(call: Call, value: Array, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """Wraps to 32 bits, scales, adds `zero` and clamps."""
    given = call.attributes
    scaled = scale(wrap(value, 32), multiplier, shift, given["rounding"])
    return call.wrapped(np.minimum(np.maximum(scaled + given["zero"], given["low"]), given["high"]))


def _look_up(table: Array, index: Array) -> Array:
    return table.take(index if index.dtype == np.uint16 else index.astype(np.uint8), mode="clip")


def _pair(call: Call) -> tuple[Array, Array]:
    b = call["b"] if "b" in call.operands else call.attributes["scalar"]
    return np.asarray(call["a"], np.int64), np.asarray(b, np.int64)


def _scale(call: Call) -> Array:
    a, b = _pair(call)
    return _requantized(call, a - call.attributes["a_zero"], b, call.attributes["shift"])


def _qmul(call: Call) -> Array:
    (a, b), given = _pair(call), call.attributes
    return _requantized(
        call, (a - given["a_zero"]) * (b - given["b_zero"]), given["multiplier"], given["shift"]
    )


def _qadd(call: Call) -> Array:
    (a, b), given = _pair(call), call.attributes
    first = (a - given["a_zero"]) << 19
    widened = wrap((b - given["b_zero"]) << 20, 32)
    second = scale(widened, given["b_multiplier"], given["b_shift"], given["rounding"])
    total = (-first if given.get("a_negate") else first) + (-second if given.get("b_negate") else second)
    return _requantized(call, total, given["multiplier"], given["shift"])


def _round_shift(call: Call) -> Array:
    a, b = _pair(call)
    return call.wrapped(scale(a, 1, np.minimum(b & 63, 62), "away"))


def _matrix(call: Call) -> Array:
    given = call.attributes
    x = call["x"].astype(np.int16) << 8 | call["x_low"] if "x_low" in call.operands else call["x"]
    x, w = x.astype(np.int32) - given["x_zero"], call["w"].astype(np.int32) - given["w_zero"]
    if MATRIX_NAMES[call.op.name] == "qmatmul":
        sums = exact_matmul(x, w)
    else:
        sums = np.zeros(call.type.shape, np.int64)
        for ky, kx, pixels, values in taps(call, x, w.shape[:2]):
            sums[pixels] += _grouped_product(values, w[ky, kx], given["groups"])
    if "sums" in call.operands:
        sums = sums + (call["sums"].astype(np.int64) << given["sums_shift"])
    if "bias" in call.operands:
        sums = sums + call["bias"].reshape(-1)
    factor = given.get("multiplier", 1), given.get("shift", 0)
    if "multipliers" in call.operands:
        factor = call["multipliers"].reshape(-1), np.minimum(call["shifts"].reshape(-1), 62)
    result = _requantized(call, sums, *factor)
    return _look_up(call["table"], result) if "table" in call.operands else result


def _grouped_product(x: Array, w: Array, groups: int) -> Array:
    depth, channels = w.shape
    if depth == 1:
        return np.repeat(x, channels // groups, axis=-1) * w[0]
    by_group = x.reshape(-1, groups, depth).swapaxes(0, 1)
    products = exact_matmul(by_group, w.reshape(depth, groups, -1).swapaxes(0, 1))
    return products.swapaxes(0, 1).reshape(*x.shape[:-1], channels)


_LANES: dict[str, Semantics] = {
    "clz": lambda call: call.wrapped(leading_zeros(call["a"])),
    "round_shift": _round_shift,
    "requantize": _scale,
    "qmul": _qmul,
    "qadd": _qadd,
    "lookup": lambda call: _look_up(call["table"], call["a"]),
}
SEMANTICS: dict[str, Semantics] = {
    **dict.fromkeys(MATRIX_NAMES, _matrix),
    **{name: _LANES[primitive] for name, primitive in LANE_NAMES.items()},
}
