"""Many samples of a model's inputs, as calibration and evaluation take them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError

Sample = dict[str, Array]


class Port(NamedTuple):
    """An input as its model declares it. A size of None is open, and a `shape` of None has any rank."""

    name: str
    shape: Sequence[int | None] | None
    dtype: np.dtype
    alias: str | None = None
    #: Whether it takes floats too, which its own scale turns into integers.
    is_quantized: bool = False


def split_samples(ports: Sequence[Port], arrays: Mapping[str, Array], where: str) -> list[Sample]:
    """The feeds of each run, checked against the inputs."""
    names = [port.name for port in ports]
    own = [port.alias if port.alias and port.alias in arrays else port.name for port in ports]
    keys = own if set(arrays) == set(own) else [f"arr_{index}" for index in range(len(names))]
    if set(arrays) != set(keys):
        raise InputError(
            f"{where}: the arrays are named {', '.join(arrays) or 'nothing'}; "
            f"name them {', '.join(names)}, or arr_0, arr_1... in that order"
        )
    runs = [
        _runs(port, np.asarray(arrays[key]), f"'{key}' in {where}")
        for port, key in zip(ports, keys, strict=True)
    ]
    if len({len(each) for each in runs}) > 1:
        counts = ", ".join(f"{len(each)} for '{name}'" for name, each in zip(names, runs, strict=True))
        raise InputError(f"{where}: the inputs need the same number of samples, but there are {counts}")
    return [dict(zip(names, sample, strict=True)) for sample in zip(*runs, strict=True)]


def _runs(port: Port, array: Array, where: str) -> list[Array]:
    """Samples are stacked along a new first axis, or joined along the input's own."""
    dtype = np.dtype(np.float32) if port.is_quantized and array.dtype.kind == "f" else port.dtype
    if (array.dtype.kind == "f") != (dtype.kind == "f") or array.dtype.kind not in "fiub":
        raise InputError(f"input '{port.name}' is {dtype.name}, but {where} is {array.dtype.name}")
    if not array.size or not array.ndim:
        raise InputError(f"{where} holds no samples")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype, order="C")
    if dtype.kind == "f" and not (finite := np.isfinite(converted)).all():
        raise InputError(f"{where} has a NaN or an infinity in sample {np.argwhere(~finite)[0, 0]}")
    if dtype.kind != "f" and (converted != array).any():
        raise InputError(f"{where} has values that do not fit {dtype.name}")

    sizes = [None] * array.ndim if port.shape is None else port.shape
    batch = (sizes[0] if sizes else None) or 1
    if array.ndim == len(sizes) and len(array) % batch == 0:
        converted = converted.reshape(-1, batch, *array.shape[1:])
    shape = converted.shape[1:]
    if len(shape) != len(sizes) or any(
        size not in (None, got) for size, got in zip(sizes, shape, strict=True)
    ):
        declared = ", ".join(str(size or "any") for size in sizes)
        raise InputError(
            f"input '{port.name}' has the shape ({declared}), but {where} has {array.shape}; "
            "its samples must lie along the first axis"
        )
    return [np.asarray(sample) for sample in converted]
