"""How operations turn wide integers into their results."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from tilewright.golden.numerics import scale, wrap
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Op

Operands = Mapping[str, Array]
Semantics = Callable[[Op, Operands], Array]


def wrap_to_result(op: Op, value: ArrayLike) -> Array:
    return np.asarray(value).astype(DTYPES[op.result.dtype])


def requantize(op: Op, value: Array, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """Wraps to 32 bits, scales, adds `zero` and clamps."""
    given = op.attributes
    scaled = scale(wrap(value, 32), multiplier, shift, given["rounding"])
    return wrap_to_result(op, np.minimum(np.maximum(scaled + given["zero"], given["low"]), given["high"]))


def look_up(table: Array, index: Array) -> Array:
    return table.reshape(-1)[index.astype(np.uint8)]
