"""ONNX's element types, and those in which the accelerator holds them."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tilewright.compiler.frontends.groups.graph import Tensor
from tilewright.isa.dtypes import Array

_SHORT = {
    "FLOAT": "f32",
    "FLOAT16": "f16",
    "BFLOAT16": "bf16",
    "DOUBLE": "f64",
    **{f"INT{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}
NAMES: dict[int, str] = {
    code: _SHORT.get(name, name.lower()) for name, code in TensorProto.DataType.items() if code
}
CODES = {name: code for code, name in NAMES.items()}

#: The declared types that a tensor computed at run time may have, each with the type that holds it.
HELD_AS = {
    **{name: name for name in ("f32", "f16", "bf16", "i8", "u8", "i16", "u16", "i32", "u32")},
    "i64": "i32",
    "bool": "u8",
}


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(CODES[name]))


def type_name(dtype: np.dtype[Any]) -> str:
    return NAMES[helper.np_dtype_to_tensor_dtype(dtype)]


def tensor_of(name: str, data: Array) -> Tensor:
    return Tensor(name, data.shape, type_name(data.dtype), data)
