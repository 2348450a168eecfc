"""Softmax, layer norm and GELU."""

import numpy as np

from tilewright.golden.pto import tensor_fixed_point as fixed_point
from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.special import special
from tilewright.isa.dtypes import DTYPES, Array


def _softmax(call: Call) -> Array:
    x, axis = numbers.widened(call, "x"), call.attributes["axis"]
    if numbers.is_float(call):
        powers = special("fexp", x - np.fmax.reduce(x, axis, keepdims=True))
        return numbers.narrowed(call, powers / numbers.float_sum(powers, [axis]))
    info = np.iinfo(DTYPES[call.type.dtype])
    shares = fixed_point.softmax(np.moveaxis(x, axis, -1), call.attributes["scale"], info.bits)
    return numbers.narrowed(call, np.moveaxis(np.minimum(shares + info.min, info.max), -1, axis))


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
    centred = x - numbers.row_sums(x, call.type.dtype) / length
    variance = numbers.float_sum(centred * centred, [-1]) / length
    normal = centred * special("frsqrt", variance + np.float32(given["epsilon"]))
    normal = normal if gamma is None else normal * gamma
    return numbers.narrowed(call, normal if beta is None else normal + beta)


def _gelu(call: Call) -> Array:
    a = call["a"]
    if numbers.is_float(call):
        x = np.maximum(numbers.widened(call, "a"), np.finfo(np.float32).min)
        return numbers.narrowed(call, x * ((special("ferf", x * np.float32(np.sqrt(0.5))) + 1) / 2))
    table = fixed_point.gelu_table(call.attributes, call.op.operands["a"].type.dtype, call.type.dtype)
    return table[a.astype(np.uint8)]


SEMANTICS: dict[str, Semantics] = {"softmax": _softmax, "layer_norm": _layer_norm, "gelu": _gelu}
