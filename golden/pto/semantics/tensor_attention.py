"""Attention, with a running softmax over blocks of keys."""

import numpy as np

from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.special import special
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.float_order import KEY_BLOCK


def _attention(call: Call) -> Array:
    q, k, v = (numbers.widened(call, role) for role in "qkv")
    mask = numbers.widened(call, "mask") if "mask" in call.operands else np.float32(0)
    masks = np.broadcast_to(mask, (*call.type.shape[:-1], k.shape[-2]))
    peak = np.array(np.finfo(np.float32).min)
    total = sums = np.array(np.float32(-0.0))
    for first in range(0, k.shape[-2], KEY_BLOCK):
        keys = slice(first, first + KEY_BLOCK)
        products = numbers.float_products(q, k[..., keys, :].swapaxes(-1, -2))
        scores = products * np.float32(call.attributes["scale"]) + masks[..., keys]
        before, peak = peak, np.fmax(peak, np.fmax.reduce(scores, -1, keepdims=True))
        weights = call.wrapped(special("fexp", scores - peak)).astype(np.float32)
        decay = special("fexp", before - peak)
        total = total * decay + numbers.row_sums(weights, call.type.dtype)
        sums = sums * decay + numbers.float_products(weights, v[..., keys, :])
    return numbers.narrowed(call, sums / total)


SEMANTICS: dict[str, Semantics] = {"attention": _attention}
