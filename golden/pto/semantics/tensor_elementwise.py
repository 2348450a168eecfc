"""Element-wise operations on tensors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilewright.golden.numerics import scale
from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.tile_numbers import element
from tilewright.golden.rounding import to_float, to_integer
from tilewright.golden.special import special
from tilewright.isa.dtypes import DTYPES, Array


def _binary(function: Callable[[Array, Array], Array], *, shifts: bool = False) -> Semantics:
    # An f32 has so many bits that rounding to it first never changes an f16 or bf16 result.
    def binary(call: Call) -> Array:
        a, scalar = numbers.widened(call, "a"), call.attributes.get("scalar")
        b = numbers.widened(call, "b") if scalar is None else element(scalar, call["a"].dtype).astype(a.dtype)
        b = b % (8 * call["a"].itemsize) if shifts else b
        return numbers.narrowed(call, function(a, b))

    return binary


def _unary(function: Callable[[Array], Array]) -> Semantics:
    return lambda call: numbers.narrowed(call, function(numbers.widened(call, "a")))


def _relu(call: Call) -> Array:
    a = numbers.widened(call, "a")
    return numbers.narrowed(call, np.where(a <= 0, 0, a))


def _cast(call: Call) -> Array:
    given, convert = call.attributes, to_float if numbers.is_float(call) else to_integer
    return convert(
        call["a"].astype(np.float64),
        DTYPES[call.type.dtype],
        given.get("rmode", "rtz"),
        saturate=given.get("sat", False),
    )


def _scale(call: Call) -> Array:
    given = call.attributes
    if numbers.is_float(call):
        return numbers.narrowed(call, numbers.widened(call, "a") * np.float32(given["factor"]))
    scaled = scale(call["a"], given["multiplier"], given["shift"], given["rounding"])
    return call.wrapped(np.clip(scaled + given["zero"], given["low"], given["high"]))


SEMANTICS: dict[str, Semantics] = {
    "add": _binary(np.add),
    "sub": _binary(np.subtract),
    "mul": _binary(np.multiply),
    "div": _binary(np.divide),
    "max": _binary(numbers.larger),
    "min": _binary(numbers.smaller),
    "and": _binary(np.bitwise_and),
    "or": _binary(np.bitwise_or),
    "xor": _binary(np.bitwise_xor),
    "shl": _binary(np.left_shift, shifts=True),
    "shr": _binary(np.right_shift, shifts=True),
    "sqrt": _unary(np.sqrt),
    "recip": _unary(np.reciprocal),
    **{name: _unary(partial(special, f"f{name}")) for name in ("exp", "log", "rsqrt", "tanh", "erf")},
    "relu": _relu,
    "cast": _cast,
    "scale": _scale,
}
