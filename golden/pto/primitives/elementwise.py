"""Element-wise operations."""

from collections.abc import Callable

import numpy as np

from tilewright.golden.numerics import leading_zeros, scale, wrap
from tilewright.golden.pto.primitives.results import Operands, Semantics, look_up, requantize, wrap_to_result
from tilewright.golden.pto.primitives.user import run_lane
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Op
from tilewright.isa.pto.operations import LANE


def _pair(op: Op, operands: Operands) -> tuple[Array, Array]:
    b = operands["b"] if "b" in operands else op.attributes["scalar"]
    return np.asarray(operands["a"], np.int64), np.asarray(b, np.int64)


def _binary(function: Callable[[Array, Array], Array]) -> Semantics:
    return lambda op, operands: wrap_to_result(op, function(*_pair(op, operands)))


def _shift(function: np.ufunc) -> Semantics:
    def shift(op: Op, operands: Operands) -> Array:
        a, b = _pair(op, operands)
        return wrap_to_result(op, function(a, b % (8 * operands["a"].itemsize)))

    return shift


def _scale(op: Op, operands: Operands) -> Array:
    a, b = _pair(op, operands)
    return requantize(op, a - op.attributes["a_zero"], b, op.attributes["shift"])


def _qmul(op: Op, operands: Operands) -> Array:
    (a, b), given = _pair(op, operands), op.attributes
    return requantize(op, (a - given["a_zero"]) * (b - given["b_zero"]), given["multiplier"], given["shift"])


def _qadd(op: Op, operands: Operands) -> Array:
    (a, b), given = _pair(op, operands), op.attributes
    first = (a - given["a_zero"]) << 19
    widened = wrap((b - given["b_zero"]) << 20, 32)
    second = scale(widened, given["b_multiplier"], given["b_shift"], given["rounding"])
    total = (-first if given.get("a_negate") else first) + (-second if given.get("b_negate") else second)
    return requantize(op, total, given["multiplier"], given["shift"])


SEMANTICS: dict[str, Semantics] = {
    "add": _binary(np.add),
    "sub": _binary(np.subtract),
    "mul": _binary(np.multiply),
    "max": _binary(np.maximum),
    "min": _binary(np.minimum),
    "and": _binary(np.bitwise_and),
    "or": _binary(np.bitwise_or),
    "xor": _binary(np.bitwise_xor),
    "shl": _shift(np.left_shift),
    "shr": _shift(np.right_shift),
    "cast": lambda op, operands: wrap_to_result(op, operands["a"]),
    "clz": lambda op, operands: wrap_to_result(op, leading_zeros(operands["a"])),
    "round_shift": _binary(lambda a, b: scale(a, 1, np.minimum(b & 63, 62), "away")),
    "scale": _scale,
    "qmul": _qmul,
    "qadd": _qadd,
    "lookup": lambda op, operands: look_up(operands["table"], operands["a"]),
    LANE: lambda op, operands: run_lane(op.attributes, operands, op.result.dtype),
}
