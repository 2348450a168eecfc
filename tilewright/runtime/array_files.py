"""Reads `.npy` and `.npz` files, trusting no stated size and unpickling nothing."""

import io
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError

MAX_HEADER_BYTES = 10_000
#: Where nothing says what to expect, the arrays may take so much, and so many times the size of their file.
FREE_BYTES, MAX_RATIO = 1 << 28, 16


class StoredArray(NamedTuple):
    open: Callable[[], IO[bytes]]
    where: str


@contextmanager
def opened_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """By name. Whatever goes wrong in the block is blamed on the file."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file:
            start = file.peek(6)[:6]
            if start == b"\x93NUMPY":
                yield {"arr_0": StoredArray(lambda: file, str(path))}
                return
            if not start.startswith(b"PK"):
                raise InputError(f"{path} is not a .npy or .npz file")
            with zipfile.ZipFile(file) as archive:
                members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
                # zipfile unpacks the other methods without a bound, however little is asked for.
                if {m.compress_type for m in members.values()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                    raise InputError(f"{path} is not compressed as NumPy does it; use numpy.savez_compressed")
                yield {
                    name: StoredArray(partial(archive.open, member), f"'{name}' in {path}")
                    for name, member in members.items()
                }
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser each have errors of their own.
        raise InputError(f"{path} is damaged: {error}") from None


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether it is column-major, and the type. NumPy would read a header of any length."""
    first = np.lib.format.read_magic(file) == (1, 0)
    stated = file.read(2 if first else 4)
    if (length := int.from_bytes(stated, "little")) > MAX_HEADER_BYTES:
        raise ValueError(f"an array's header claims {length:,} bytes")
    parse = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    try:
        shape, column_major, dtype = parse(io.BytesIO(stated + file.read(length)))
    except MemoryError:  # Python's parser says this of deep nesting.
        shape = (-1,)
    if min(shape, default=0) < 0:
        raise ValueError("an array's header gives no valid shape")
    return shape, column_major, dtype


def read_data(
    file: IO[bytes], shape: tuple[int, ...], column_major: bool, dtype: np.dtype[Any], where: str
) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if len(data := file.read(size)) < size:
        raise InputError(f"{where} is cut off: it holds {len(data)} of {size} bytes")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if column_major else "C")


def read_arrays(path: Path) -> dict[str, Array]:
    """All of a file's arrays, read-only."""
    arrays, total = {}, 0
    with opened_arrays(path) as stored:
        most = FREE_BYTES + MAX_RATIO * path.stat().st_size
        for name, (open_array, where) in stored.items():
            shape, column_major, dtype = read_header(file := open_array())
            if dtype.hasobject:
                raise InputError(f"{where} holds Python objects, which are never unpickled; save numbers")
            if (total := total + math.prod(shape) * dtype.itemsize) > most:
                raise InputError(
                    f"{path} declares {total:,} bytes, and the limit for a file of its size is {most:,}; "
                    "it is damaged, or must be saved without compression"
                )
            arrays[name] = read_data(file, shape, column_major, dtype, where)
    return arrays
