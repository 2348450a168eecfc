"""Element-wise operations on tensors."""

from collections.abc import Callable

import numpy as np

from tilewright.golden.numerics import scale
from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.isa.dtypes import DTYPES, Array


def _as_element(call: Call, number: float) -> Array:
    if numbers.is_float(call):
        return numbers.to_float(np.array(float(number)), call.type.dtype).astype(np.float32)
    return call.wrapped(np.array(number % 2**32)).astype(np.int64)


def _binary(function: Callable[[Array, Array], Array], *, shifts: bool = False) -> Semantics:
    # An f32 has so many bits that rounding to it first never changes an f16 or bf16 result.
    def binary(call: Call) -> Array:
        scalar = call.attributes["scalar"]
        b = numbers.widened(call, "b") if scalar is None else _as_element(call, scalar)
        b = b % (8 * call["a"].itemsize) if shifts else b
        return numbers.narrowed(call, function(numbers.widened(call, "a"), b))

    return binary


def _relu(call: Call) -> Array:
    a = numbers.widened(call, "a")
    return numbers.narrowed(call, np.where(a <= 0, 0, a))


def _cast(call: Call) -> Array:
    a, given, dtype = call["a"].astype(np.float64), call.attributes, call.type.dtype
    if numbers.is_float(call):
        return numbers.narrowed(call, numbers.to_float(a, dtype, given["rounding"], saturate=given["saturate"]))
    whole, info = numbers.to_whole(a, given["rounding"]), np.iinfo(DTYPES[dtype])
    kept = np.clip(whole, info.min, info.max) if given["saturate"] else whole % 2**32
    return call.wrapped(np.where(np.isnan(kept), 0, kept).astype(np.int64))


def _scale(call: Call) -> Array:
    given = call.attributes
    if numbers.is_float(call):
        product = call["a"].astype(np.float64) * np.float32(given["factor"])
        return numbers.narrowed(call, numbers.to_float(product, call.type.dtype))
    scaled = scale(call["a"], given["multiplier"], given["shift"], given["rounding"])
    return call.wrapped(np.clip(scaled + given["zero"], given["low"], given["high"]))


SEMANTICS: dict[str, Semantics] = {
    "add": _binary(np.add),
    "sub": _binary(np.subtract),
    "mul": _binary(np.multiply),
    "max": _binary(numbers.larger),
    "min": _binary(numbers.smaller),
    "and": _binary(np.bitwise_and),
    "or": _binary(np.bitwise_or),
    "xor": _binary(np.bitwise_xor),
    "shl": _binary(np.left_shift, shifts=True),
    "shr": _binary(np.right_shift, shifts=True),
    "relu": _relu,
    "cast": _cast,
    "scale": _scale,
}
