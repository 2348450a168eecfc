"""The samples that a float model is calibrated on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.runtime.array_files import read_arrays

#: A `.npz` or `.npy` file, one array, or arrays by the inputs' names. Samples lie along the first axis.
Calibration = str | os.PathLike[str] | Array | Mapping[str, Array]
Sample = dict[str, Array]


def samples_for(inputs: Sequence[onnx.ValueInfoProto], calibration: Calibration) -> list[Sample]:
    """The feeds of each calibration run, checked against the model's inputs."""
    where = "the calibration data"
    if isinstance(calibration, str | os.PathLike):
        where, calibration = str(calibration), read_arrays(Path(calibration))
    arrays = calibration if isinstance(calibration, Mapping) else {"arr_0": calibration}
    names = [value.name for value in inputs]
    keys = names if set(arrays) == set(names) else [f"arr_{index}" for index in range(len(names))]
    if set(arrays) != set(keys):
        raise InputError(
            f"{where}: the arrays are named {', '.join(arrays) or 'nothing'}; "
            f"name them {', '.join(names)}, or arr_0, arr_1... in that order"
        )
    runs = [
        _runs(value, np.asarray(arrays[key]), f"'{key}' in {where}")
        for value, key in zip(inputs, keys, strict=True)
    ]
    if len({len(each) for each in runs}) > 1:
        counts = ", ".join(f"{len(each)} for '{name}'" for name, each in zip(names, runs, strict=True))
        raise InputError(f"{where}: the inputs need the same number of samples, but there are {counts}")
    return [dict(zip(names, sample, strict=True)) for sample in zip(*runs, strict=True)]


def _runs(value: onnx.ValueInfoProto, array: Array, where: str) -> list[Array]:
    """Samples are stacked along a new first axis, or joined along the input's own."""
    kind = value.type.tensor_type
    if not kind.elem_type:
        raise InputError(f"input '{value.name}' is not a tensor")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
    if (array.dtype.kind == "f") != (dtype.kind == "f") or array.dtype.kind not in "fiub":
        raise InputError(f"input '{value.name}' is {dtype.name}, but {where} is {array.dtype.name}")
    if not array.size or not array.ndim:
        raise InputError(f"{where} holds no samples")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype, order="C")
    if dtype.kind == "f" and not (finite := np.isfinite(converted)).all():
        raise InputError(f"{where} has a NaN or an infinity in sample {np.argwhere(~finite)[0, 0]}")
    if dtype.kind != "f" and (converted != array).any():
        raise InputError(f"{where} has values that do not fit {dtype.name}")

    sizes = [d.dim_value or None for d in kind.shape.dim] if kind.HasField("shape") else [None] * array.ndim
    batch = (sizes[0] if sizes else None) or 1
    if array.ndim == len(sizes) and len(array) % batch == 0:
        converted = converted.reshape(-1, batch, *array.shape[1:])
    shape = converted.shape[1:]
    if len(shape) != len(sizes) or any(
        size not in (None, got) for size, got in zip(sizes, shape, strict=True)
    ):
        declared = ", ".join(str(size or "any") for size in sizes)
        raise InputError(
            f"input '{value.name}' has the shape ({declared}), but {where} has {array.shape}; "
            "its samples must lie along the first axis"
        )
    return [np.asarray(sample) for sample in converted]
