"""A program's inputs and outputs, as arrays and as `.npy` and `.npz` files."""

import io
import math
import os
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from tilewright.isa.binary.program import TensorInfo
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.runtime.array_files import opened_arrays, read_data, read_header
from tilewright.runtime.images import Picture, picture_of

#: A file, an image, one array, arrays in order or by label, or None for random ones.
Inputs = str | os.PathLike[str] | Picture | Array | Sequence[Array] | Mapping[str, Array] | None

MAX_BYTES = 1 << 31
T = TypeVar("T")


def byte_size(tensor: TensorInfo) -> int:
    return math.prod(tensor.shape) * DTYPES[tensor.dtype].itemsize


def labels(tensors: Sequence[TensorInfo]) -> list[str]:
    """The names that users know. One that comes again gets a number."""
    unique: list[str] = []
    for tensor in tensors:
        base = label = tensor.label or tensor.name
        repeat = 0
        while label in unique:
            repeat += 1
            label = f"{base}_{repeat}"
        unique.append(label)
    return unique


def resolve_inputs(wanted: Sequence[TensorInfo], given: Inputs, seed: int = 0) -> list[Array]:
    """One checked array for each of `wanted`."""
    if (total := sum(map(byte_size, wanted))) > MAX_BYTES:
        raise InputError(f"the program's inputs take {total} bytes; the limit is 2 GiB")
    if given is None:
        if seed < 0:
            raise InputError(f"the seed must not be negative, but is {seed}")
        generator = np.random.default_rng(seed)
        return [_random(tensor, generator) for tensor in wanted]
    if picture := picture_of(given):
        _check_count(1, wanted, str(picture.path))
        arrays = [picture.preprocessing.read(picture.path, wanted[0].shape, DTYPES[wanted[0].dtype])]
    elif isinstance(given, str | os.PathLike):
        arrays = _read_file(Path(given), wanted, _read_array)
    else:
        arrays = _in_order(wanted, given)
    for tensor, array in zip(wanted, arrays, strict=True):
        _check(tensor, array.shape, array.dtype, "the array")
        if tensor.dtype == "pred" and array.max(initial=0) > 1:
            raise InputError(f"input '{tensor.label or tensor.name}' is a predicate, but holds {array.max()}")
    return [_stored(tensor, array) for tensor, array in zip(wanted, arrays, strict=True)]


def quantized(real: Array, scale: float, zero: int, dtype: np.dtype[Any]) -> Array:
    """As QuantizeLinear rounds it."""
    with np.errstate(over="ignore"):
        steps = np.rint(real.astype(np.float32) / np.float32(scale)) + zero
    return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def _stored(tensor: TensorInfo, array: Array) -> Array:
    dtype = DTYPES[tensor.dtype]
    if tensor.encoding and array.dtype.kind == "f":
        if np.isnan(array).any():
            raise InputError(f"input '{tensor.label or tensor.name}' is quantised, and cannot take a NaN")
        array = quantized(array, *tensor.encoding, dtype)
    return np.array(array, dtype, order="C")


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """As `numpy.savez`, for which some names, such as `file`, have another meaning."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def _random(tensor: TensorInfo, generator: np.random.Generator) -> Array:
    dtype = DTYPES[tensor.dtype]
    if dtype.kind == "f" or tensor.dtype == "bf16":
        return np.asarray(generator.uniform(-1, 1, tensor.shape), dtype)
    low, high = (0, 1) if tensor.dtype in ("bool", "pred") else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not tensor.span:
        return np.asarray(generator.integers(low, high, tensor.shape, dtype, endpoint=True))
    ends = np.array([min(max(end, low), high) for end in tensor.span])
    lows, highs = (np.resize(ends[at::2], tensor.shape) if ends.size > 2 else ends[at] for at in range(2))
    return np.asarray(generator.integers(np.minimum(lows, highs), highs, tensor.shape, dtype, endpoint=True))


def given_names(given: Inputs) -> list[str]:
    """Images, and arrays in a list, have none."""
    if isinstance(given, str | os.PathLike) and not picture_of(given):
        with opened_arrays(Path(given)) as arrays:
            return list(arrays)
    return list(given) if isinstance(given, Mapping) else []


def call_shapes(
    names: Sequence[str], given: Inputs, state: Collection[str], *, stream: bool
) -> list[tuple[int, ...] | None]:
    """For one call. An input that is `state` need not be given, and an image takes any shape."""
    if picture_of(given):
        return [None] * len(names)
    present = given_names(given)
    fed = [name for name in names if name not in state or name in present]
    shapes = dict(zip(fed, input_shapes([TensorInfo(name, (), "u8") for name in fed], given), strict=True))
    return [shapes[name][stream and name not in state :] if name in shapes else None for name in names]


def input_shapes(wanted: Sequence[TensorInfo], given: Inputs) -> list[tuple[int, ...]]:
    """The shapes of the arrays for those inputs. Of a file, only the headers are read."""
    if picture := picture_of(given):
        raise InputError(f"{picture.path} is one image, and a stream takes arrays")
    if isinstance(given, str | os.PathLike):
        return _read_file(Path(given), wanted, lambda file, tensor, where: read_header(file)[0])
    return [array.shape for array in _in_order(wanted, given)]


def _in_order(wanted: Sequence[TensorInfo], given: Any) -> list[Array]:
    if isinstance(given, Mapping):
        return [np.asarray(given[name]) for name in _match_names(list(given), wanted, "the inputs")]
    arrays = [given] if isinstance(given, np.ndarray) else [np.asarray(array) for array in given]
    _check_count(len(arrays), wanted, "the inputs")
    return arrays


def _read_file(
    path: Path, wanted: Sequence[TensorInfo], read: Callable[[IO[bytes], TensorInfo, str], T]
) -> list[T]:
    with opened_arrays(path) as arrays:
        names = _match_names(list(arrays), wanted, str(path))
        return [
            read(arrays[n].open(), tensor, arrays[n].where) for n, tensor in zip(names, wanted, strict=True)
        ]


def _read_array(file: IO[bytes], tensor: TensorInfo, where: str) -> Array:
    """Checks the header before reading on, so that nothing is unpickled and no stated size is trusted."""
    shape, column_major, dtype = read_header(file)
    # NumPy saves bfloat16 as two plain bytes.
    dtype = DTYPES["bf16"] if tensor.dtype == "bf16" and dtype == np.dtype("V2") else dtype
    _check(tensor, shape, dtype, where)
    return read_data(file, shape, column_major, dtype, where)


def _match_names(names: Sequence[str], wanted: Sequence[TensorInfo], where: str) -> list[str]:
    _check_count(len(names), wanted, where)
    own = labels(wanted)
    aliases = [tensor.alias or label for tensor, label in zip(wanted, own, strict=True)]
    mixed = [label if label in names else alias for label, alias in zip(own, aliases, strict=True)]
    for expected in (own, aliases, mixed, [f"arr_{index}" for index in range(len(wanted))]):
        if set(names) == set(expected):
            return expected
    choices = ", or ".join(dict.fromkeys(map(", ".join, (aliases, own))))
    raise InputError(
        f"{where}: the arrays are named {', '.join(names)}; "
        f"name them {choices}, or arr_0, arr_1... in that order"
    )


def _check_count(count: int, wanted: Sequence[TensorInfo], where: str) -> None:
    if count != len(wanted):
        listed = f" ({', '.join(labels(wanted))})" if wanted else ""
        raise InputError(
            f"{where}: {count} array(s) given, but the program has {len(wanted)} input(s){listed}"
        )


def _check(tensor: TensorInfo, shape: tuple[int, ...], dtype: np.dtype[Any], where: str) -> None:
    expected = DTYPES["bool" if tensor.dtype == "pred" and dtype.kind == "b" else tensor.dtype]
    fits = (dtype.kind, dtype.itemsize) == (expected.kind, expected.itemsize)
    if shape != tensor.shape or not (fits or (tensor.encoding and dtype.kind == "f")):
        raise InputError(
            f"input '{tensor.label or tensor.name}' must be {expected.name} of shape {tensor.shape}, "
            f"but {where} is {dtype.name} of shape {shape}"
        )
