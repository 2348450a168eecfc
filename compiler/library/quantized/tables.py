"""Functions of one 8-bit value as look-up tables."""

from collections.abc import Callable

import numpy as np

from tilewright.compiler.library.quantized.scaling import Quantization, limits
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Value


def round_away(x: Array) -> Array:
    """C's `round`, which takes ties away from zero, in the precision of `x`."""
    whole = np.trunc(x)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def tabulate(builder: Builder, x: Value, function: Callable[[Array], Array], dtype: str = "") -> Value:
    """Applies a function of integers to `x`, saturating its results to `dtype`, by default that of `x`."""
    dtype = dtype or x.dtype
    arguments = np.arange(256).astype(DTYPES[x.dtype]).astype(np.int64)
    table = builder.constant(np.clip(function(arguments), *limits(dtype)).astype(DTYPES[dtype]), "table")
    return builder.emit("lookup", x.shape, dtype, {"a": x, "table": table})


def through_float(
    function: Callable[[Array], Array], source: Quantization, target: Quantization
) -> Callable[[Array], Array]:
    """A real function as one of integers, with each step in single precision."""

    def quantized(q: Array) -> Array:
        real = function(np.float32(source.scale) * (q - source.zero).astype(np.float32))
        return round_away(real * (np.float32(1) / np.float32(target.scale))) + target.zero

    return quantized


# These go by way of double precision, so that a table does not depend on the platform's float routines.
def tanh(x: Array) -> Array:
    return np.tanh(x.astype(np.float64)).astype(np.float32)


def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x.astype(np.float64)).astype(np.float32))
