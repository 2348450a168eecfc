"""Element types, under the names that PTO and the specification share."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DTYPES: Mapping[str, np.dtype[Any]] = {
    "i8": np.dtype("i1"),
    "u8": np.dtype("u1"),
    "i16": np.dtype("<i2"),
    "u16": np.dtype("<u2"),
    "i32": np.dtype("<i4"),
    "u32": np.dtype("<u4"),
    "i64": np.dtype("<i8"),
    "f16": np.dtype("<f2"),
    "f32": np.dtype("<f4"),
    "bool": np.dtype("?"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "raw": np.dtype("u1"),
    "pred": np.dtype("u1"),
}
FLOATS = ("f16", "bf16", "f32")


def float_bits(value: float) -> int:
    """The bits of the nearest f32."""
    with np.errstate(over="ignore"):
        return int(np.float32(value).view(np.uint32))


def dtype_name(dtype: np.dtype[Any]) -> str:
    return next(name for name, known in DTYPES.items() if known == dtype)


def item_bytes(dtype: str) -> int:
    return DTYPES[dtype].itemsize
