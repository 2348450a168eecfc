"""Converts an array on the host to a type that the accelerator has, or back."""

import numpy as np

from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError


def converted(array: Array, dtype: str, what: str) -> Array:
    """Refuses an integer that the type cannot hold."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = array.astype(DTYPES[dtype])
    if array.dtype.kind in "iu" and result.dtype.kind in "iu" and (lost := array[result != array]).size:
        raise InputError(f"{what} holds {lost[0]}, which does not fit the accelerator's {result.dtype.name}")
    return result
