"""Softmax, layer norm and GELU."""

import numpy as np

from tilewright.golden.pto import tensor_fixed_point as fixed_point
from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.tile_numbers import to_float
from tilewright.isa.dtypes import DTYPES, Array


def _row_sums(x: Array) -> Array:
    return numbers.sum_in_order(np.moveaxis(x, -1, 0))[..., None]


def _softmax(call: Call) -> Array:
    axis = call.attributes["axis"]
    x = np.moveaxis(numbers.widened(call, "x"), axis, -1)
    if numbers.is_float(call):
        # By way of doubles, so that the platform's single-precision routine does not matter.
        powers = np.exp((x - x.max(-1, keepdims=True)).astype(np.float64)).astype(np.float32)
        shares = powers / _row_sums(powers)
    else:
        info = np.iinfo(DTYPES[call.type.dtype])
        shares = np.minimum(fixed_point.softmax(x, call.attributes["scale"], info.bits) + info.min, info.max)
    return numbers.narrowed(call, np.moveaxis(shares, -1, axis))


def _layer_norm(call: Call) -> Array:
    x, given = numbers.widened(call, "x"), call.attributes
    gamma, beta = (
        numbers.widened(call, role) if role in call.operands else None for role in ("gamma", "beta")
    )
    if not numbers.is_float(call):
        steps = fixed_point.layer_norm(x, gamma, beta, fixed_point.NormConstants.of(given, x.shape[-1]))
        info = np.iinfo(DTYPES[call.type.dtype])
        return call.wrapped(np.clip(steps + given["out_zero"], info.min, info.max))
    length = np.float32(x.shape[-1])
    centred = x - _row_sums(x) / length
    normal = centred / np.sqrt(_row_sums(centred * centred) / length + np.float32(given["epsilon"]))
    normal = normal if gamma is None else normal * gamma
    return numbers.narrowed(call, normal if beta is None else normal + beta)


def _gelu(call: Call) -> Array:
    a = call["a"]
    if numbers.is_float(call):
        return to_float(fixed_point.gelu(a.astype(np.float64)), a.dtype)
    table = fixed_point.gelu_table(call.attributes, call.op.operands["a"].type.dtype, call.type.dtype)
    return table[a.astype(np.uint8)]


SEMANTICS: dict[str, Semantics] = {"softmax": _softmax, "layer_norm": _layer_norm, "gelu": _gelu}
