"""Element-wise operations on tensors."""

from collections.abc import Callable

import numpy as np

from tilewright.golden.numerics import scale
from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.tile_numbers import element, to_float, to_integer
from tilewright.isa.dtypes import DTYPES, Array


def _binary(function: Callable[[Array, Array], Array], *, shifts: bool = False) -> Semantics:
    # An f32 has so many bits that rounding to it first never changes an f16 or bf16 result.
    def binary(call: Call) -> Array:
        a, scalar = numbers.widened(call, "a"), call.attributes["scalar"]
        b = numbers.widened(call, "b") if scalar is None else element(scalar, call["a"].dtype).astype(a.dtype)
        b = b % (8 * call["a"].itemsize) if shifts else b
        return numbers.narrowed(call, function(a, b))

    return binary


def _relu(call: Call) -> Array:
    a = numbers.widened(call, "a")
    return numbers.narrowed(call, np.where(a <= 0, 0, a))


def _cast(call: Call) -> Array:
    given, convert = call.attributes, to_float if numbers.is_float(call) else to_integer
    return convert(
        call["a"].astype(np.float64), DTYPES[call.type.dtype], given["rmode"], saturate=given["sat"]
    )


def _scale(call: Call) -> Array:
    given = call.attributes
    if numbers.is_float(call):
        product = call["a"].astype(np.float64) * np.float32(given["factor"])
        return to_float(product, call["a"].dtype)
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
