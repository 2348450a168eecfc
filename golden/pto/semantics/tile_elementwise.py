"""Tile operations that work element by element."""

import operator
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from tilewright.golden.pto.call import Call, Fault, Semantics
from tilewright.golden.pto.tensor_numbers import larger, smaller
from tilewright.golden.pto.tile_numbers import (
    element,
    is_float,
    multiply_add,
    narrow,
    widen,
)
from tilewright.golden.rounding import to_float, to_integer
from tilewright.golden.special import special
from tilewright.isa.dtypes import DTYPES, Array


def _divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


#: On widened elements.
_BINARY: Mapping[str, Callable[[Array, Array], Array]] = {
    "TADD": np.add,
    "TSUB": np.subtract,
    "TMUL": np.multiply,
    "TDIV": _divide,
    "TREM": np.remainder,
    "TAND": np.bitwise_and,
    "TOR": np.bitwise_or,
    "TXOR": np.bitwise_xor,
    "TSHL": np.left_shift,
    "TSHR": np.right_shift,
    "TMAX": larger,
    "TMIN": smaller,
}
_UNARY: Mapping[str, Callable[[Array], Array]] = {
    "TRELU": lambda a: np.where(a <= 0, 0, a),
    "TRECIP": np.reciprocal,
    "TSQRT": np.sqrt,
}
#: These are the specification's algorithms, which work in f32.
_SPECIAL = {"TEXP": "fexp", "TLOG": "flog", "TRSQRT": "frsqrt"}


def binary(name: str, a: Array, b: Array) -> Array:
    """The two-operand operation `name`, on arrays of one type that broadcast."""
    if name in ("TDIV", "TREM") and not is_float(b.dtype) and not b.all():
        raise Fault("divides by zero", "replace the zero divisors first, as with TCMPS and TSELS")
    right = widen(b) % (8 * a.itemsize) if name in ("TSHL", "TSHR") else widen(b)
    return narrow(_BINARY[name](widen(a), right), a.dtype)


def unary(name: str, a: Array) -> Array:
    if name in _SPECIAL:
        return narrow(widen(special(_SPECIAL[name], a.astype(np.float32))), a.dtype)
    return narrow(_UNARY[name](widen(a)), a.dtype)


def _second(call: Call) -> Array:
    return call["b"] if "b" in call.operands else element(call.attributes["scalar"], call["a"].dtype)


def _binary(name: str, call: Call) -> Array:
    return binary(name, call["a"], _second(call))


def _compare(call: Call) -> Array:
    return call.wrapped(getattr(operator, call.attributes["mode"])(widen(call["a"]), widen(_second(call))))


def _bits(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _change_sign(call: Call) -> Array:
    a, negates = call["a"], call.op.name == "TNEG"
    if not is_float(a.dtype):
        return call.wrapped(-widen(a) if negates else np.abs(widen(a)))
    sign = 1 << 8 * a.itemsize - 1
    return np.asarray(_bits(a) ^ sign if negates else _bits(a) & sign - 1).view(a.dtype)


def _select(call: Call) -> Array:
    return np.where(call["p"], _bits(call["a"]), _bits(_second(call))).view(call["a"].dtype)


def _convert(call: Call) -> Array:
    a, dtype = call["a"], DTYPES[call.type.dtype]
    if a.dtype == dtype:
        return a
    convert = to_float if is_float(dtype) else to_integer
    return convert(a.astype(np.float64), dtype, call.attributes["rmode"], saturate=call.attributes["sat"])


def _fill(call: Call) -> Array:
    return np.full(call.type.shape, element(call.attributes["scalar"], DTYPES[call.type.dtype]))


SEMANTICS: dict[str, Semantics] = {
    **{name + form: partial(_binary, name) for name in _BINARY for form in ("", "S")},
    **dict.fromkeys((*_UNARY, *_SPECIAL), lambda call: unary(call.op.name, call["a"])),
    **dict.fromkeys(("TCMP", "TCMPS"), _compare),
    **dict.fromkeys(("TABS", "TNEG"), _change_sign),
    **dict.fromkeys(("TSEL", "TSELS"), _select),
    "TNOT": lambda call: call["a"] ^ 1 if call.type.dtype == "pred" else ~call["a"],
    "TFMA": lambda call: narrow(multiply_add(*(widen(call[role]) for role in "abx")), call["a"].dtype),
    "TCVT": _convert,
    "TEXPANDS": _fill,
}
