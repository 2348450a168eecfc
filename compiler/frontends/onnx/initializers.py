"""Reads the data of a tensor, from the model or from a file beside it, trusting no stated size."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from tilewright.compiler.frontends.onnx.folding_budget import Allowance
from tilewright.compiler.frontends.onnx.types import NAMES, numpy_type
from tilewright.compiler.refusals import Malformed, Unrunnable
from tilewright.isa.binary.checks import MAX_RANK
from tilewright.isa.dtypes import Array

MAX_ELEMENTS = 1 << 28


def check_size(name: str, shape: Sequence[int]) -> None:
    if min(shape, default=0) < 0:
        raise Malformed(f"tensor '{name}' has a negative size: its shape is {list(shape)}")
    if len(shape) > MAX_RANK:
        raise Unrunnable(f"tensor '{name}' has {len(shape)} axes; the limit is {MAX_RANK}")
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise Unrunnable(
            f"tensor '{name}' has the shape {list(shape)}; the limit is {MAX_ELEMENTS:,} elements"
        )


def read_tensor(proto: TensorProto, folder: Path, allowance: Allowance) -> Array:
    check_size(proto.name, proto.dims)
    if proto.data_type not in NAMES:
        raise Malformed(f"tensor '{proto.name}' has the unknown type {proto.data_type}")
    if proto.data_location == TensorProto.EXTERNAL:
        content = _external_bytes(proto, folder, allowance)
        proto = TensorProto(name=proto.name, dims=proto.dims, data_type=proto.data_type, raw_data=content)
    try:
        return numpy_helper.to_array(proto)
    except (ValueError, TypeError, IndexError) as error:
        shape = list(proto.dims)
        raise Malformed(f"the data of tensor '{proto.name}' does not fit its shape {shape}") from error


def read_sparse(proto: SparseTensorProto, folder: Path, allowance: Allowance) -> Array:
    check_size(proto.values.name, proto.dims)
    values, places = (read_tensor(part, folder, allowance) for part in (proto.values, proto.indices))
    allowance.take(math.prod(proto.dims) * values.itemsize)
    dense = np.zeros(tuple(proto.dims), values.dtype)
    try:
        dense.reshape(-1)[places if places.ndim == 1 else np.ravel_multi_index(places.T, dense.shape)] = (
            values
        )
    except (ValueError, TypeError, IndexError) as error:
        raise Malformed(f"the indices of sparse tensor '{proto.values.name}' do not fit it") from error
    return dense


def _external_bytes(proto: TensorProto, folder: Path, allowance: Allowance) -> bytes:
    entries = {entry.key: entry.value for entry in proto.external_data}
    location = entries.get("location", "")
    where = f"the external data of tensor '{proto.name}', {location!r},"
    most = math.prod(proto.dims) * numpy_type(NAMES[proto.data_type]).itemsize
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", most))
        path = (folder / location).resolve()
    except (ValueError, TypeError, RuntimeError, OSError) as error:
        raise Malformed(f"{where} has a bad location, offset or length") from error
    if Path(location).is_absolute() or not path.is_relative_to(folder.resolve()):
        raise Unrunnable(f"{where} lies outside the model's folder; copy it there, and not as a link")
    if offset < 0 or not 0 <= length <= most:
        raise Malformed(f"{where} claims {length:,} bytes at {offset:,}, but the tensor takes {most:,}")
    try:
        if not path.is_file():
            raise Unrunnable(f"{where} is missing: there is no file {folder / location}")
        if offset + length > (size := path.stat().st_size):
            raise Unrunnable(f"{where} is cut off: it holds {size:,} of {offset + length:,} bytes")
        allowance.take(length)
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise Unrunnable(f"{where} cannot be read: {error.strerror}") from error
