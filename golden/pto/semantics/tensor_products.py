"""Matrix products and convolutions of tensors."""

import numpy as np

from tilewright.golden.numerics import exact_matmul
from tilewright.golden.pto import tensor_numbers as numbers
from tilewright.golden.pto.call import Call, Semantics
from tilewright.isa.dtypes import Array


def _add_products(sums: Array, a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return numbers.float_products(a, b, sums)
    fits_doubles = int(np.abs(a).max()) * int(np.abs(b).max()) * a.shape[-1] < 2**53
    return np.asarray(sums + (exact_matmul(a, b) if fits_doubles else a @ b))


def _matmul(call: Call) -> Array:
    a, b = (numbers.widened(call, role) for role in "ab")
    return numbers.narrowed(call, _add_products(np.zeros((), a.dtype), a, b))


def _conv2d(call: Call) -> Array:
    x, w, groups = numbers.to_nhwc(call), numbers.widened(call, "w"), call.attributes["groups"]
    sums = np.zeros(numbers.nhwc_result(call), x.dtype)

    def by_group(array: Array) -> Array:
        return array.reshape(-1, groups, array.shape[-1] // groups).swapaxes(0, 1)

    for tap, pixels, values in numbers.taps(call, x, w.shape[:2]):
        added = _add_products(by_group(sums[pixels]), by_group(values), by_group(w[tap]))
        sums[pixels] = added.swapaxes(0, 1).reshape(*values.shape[:3], -1)
    return numbers.from_nhwc(call, sums + call["bias"] if "bias" in call.operands else sums)


SEMANTICS: dict[str, Semantics] = {"matmul": _matmul, "batch_matmul": _matmul, "conv2d": _conv2d}
