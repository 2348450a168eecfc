"""Reads text files, however an editor or a shell saved them."""

import codecs
import os
from pathlib import Path

from tilewright.isa.errors import InputError, SourceError

MAX_TEXT_BYTES = 256 << 20
#: No model or program can be larger than the external memory that it runs in.
MAX_FILE_BYTES = 1 << 31
_CHUNK_BYTES = 1 << 20
# UTF-32 comes first, as its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_text(path: str | Path, *, limit: int = MAX_TEXT_BYTES) -> str:
    """The text of a file of at most `limit` bytes, with every line ending as a line feed."""
    data = _read_bytes(path, limit)
    mark, encoding = next((entry for entry in _MARKS if data.startswith(entry[0])), (b"", "utf-8"))
    del data[: len(mark)]
    if encoding == "utf-8" and b"\0" in data:
        raise InputError(f"{path} is binary, or UTF-16 without a byte order mark; save it as UTF-8 text")
    try:
        return normalise_newlines(data.decode(encoding))
    except UnicodeDecodeError as error:
        lines = normalise_newlines(data[: error.start].decode(encoding)).split("\n")
        raise SourceError(
            f"byte {data[error.start]:#04x} is not {encoding.upper()} text",
            path=str(path),
            line=len(lines),
            column=len(lines[-1]) + 1,
            hint="save the file as UTF-8",
        ) from None


def check_file_size(path: str | os.PathLike[str]) -> None:
    """For a file that is about to be read whole."""
    if os.path.isfile(path) and os.path.getsize(path) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")


def normalise_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: str | Path, limit: int) -> bytearray:
    data = bytearray()
    try:
        with open(path, "rb") as file:
            # A pipe has no size to ask for, so the loop keeps the limit too.
            too_large = Path(path).stat().st_size > limit
            while not too_large and (chunk := file.read(_CHUNK_BYTES)):
                data += chunk
                too_large = len(data) > limit
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    if too_large:
        raise InputError(f"{path} is larger than the limit of {limit:,} bytes")
    return data
