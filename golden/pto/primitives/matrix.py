"""Convolution and matrix product."""

import numpy as np

from tilewright.golden.numerics import exact_matmul
from tilewright.golden.pto.primitives.results import Operands, Semantics, look_up, requantize
from tilewright.golden.pto.primitives.windows import taps
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Op


def conv2d(op: Op, operands: Operands) -> Array:
    x, w = _centred(op, operands)
    sums = np.zeros(op.result.shape, np.int64)
    for ky, kx, pixels, values in taps(op, x, w.shape[:2]):
        sums[pixels] += _grouped_product(values, w[ky, kx], op.attributes["groups"])
    return finish_sums(op, operands, sums)


def matmul(op: Op, operands: Operands) -> Array:
    return finish_sums(op, operands, exact_matmul(*_centred(op, operands)))


def finish_sums(op: Op, operands: Operands, sums: Array) -> Array:
    """The ending that both operations share: bias, requantisation and table."""
    if "bias" in operands:
        sums = sums + operands["bias"].reshape(-1)
    if "multipliers" in operands:
        result = requantize(op, sums, operands["multipliers"].reshape(-1), operands["shifts"].reshape(-1))
    else:
        result = requantize(op, sums, op.attributes["multiplier"], op.attributes["shift"])
    return look_up(operands["table"], result) if "table" in operands else result


def _centred(op: Op, operands: Operands) -> tuple[Array, Array]:
    x, w = (operands[role].astype(np.int32) - op.attributes[f"{role}_zero"] for role in "xw")
    return x, w


def _grouped_product(x: Array, w: Array, groups: int) -> Array:
    depth, channels = w.shape
    if depth == 1:
        return np.repeat(x, channels // groups, axis=-1) * w[0]
    by_group = x.reshape(-1, groups, depth).swapaxes(0, 1)
    products = exact_matmul(by_group, w.reshape(depth, groups, -1).swapaxes(0, 1))
    return products.swapaxes(0, 1).reshape(*x.shape[:-1], channels)


SEMANTICS: dict[str, Semantics] = {"conv2d": conv2d, "matmul": matmul}
