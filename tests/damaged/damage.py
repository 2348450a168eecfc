"""Seeded damage to the bytes, the text or the packed parts of a file."""

import re
import struct
import zlib

AWKWARD = (0, 1, 255, 1 << 16, 1 << 24, (1 << 31) - 1, 1 << 31, (1 << 32) - 1)
WORDS = (
    "0",
    "-1",
    "4294967296",
    "9" * 30,
    "1e999",
    "nan",
    "~",
    "[]",
    "{}",
    "[[1]]",
    "*a",
    "''",
    "x",
    "1 << 99999",
)


def damaged_bytes(content, rng):
    at, kind = int(rng.integers(len(content))), rng.integers(6)
    if kind == 0:
        return content[:at]
    if kind == 1:
        return content[:at] + content[at + int(rng.integers(1, 9)) :]
    if kind == 2:
        at -= at % 4
        return content[:at] + struct.pack("<I", rng.choice(AWKWARD)) + content[at + 4 :]
    return content[:at] + bytes([content[at] ^ 1 << rng.integers(8)]) + content[at + 1 :]


def damaged_text(content, rng):
    kind, lines = rng.integers(5), content.splitlines(keepends=True)
    if kind == 0:
        return damaged_bytes(content, rng)
    if kind == 1:
        lines[rng.integers(len(lines))] = lines[rng.integers(len(lines))] * int(rng.integers(2))
        return b"".join(lines)
    words = list(re.finditer(rb"\b\d\w*" if kind == 2 else rb"\w+", content))
    old, other = (words[at] for at in rng.integers(len(words), size=2))
    new = other[0] if kind == 3 else str(rng.choice(WORDS)).encode()
    return content[: old.start()] + new + content[old.end() :]


def resealed(data):
    """A `.twx` file whose length and checksum are right again, so that the damage is looked at."""
    body = struct.pack("<I", len(data)) + data[20:]
    return data[:12] + struct.pack("<I", zlib.crc32(body)) + body


def repacked(data, change):
    """A `.twx` file with a change to its PTO if it carries one, and else to its metadata."""
    at, metadata_bytes, pto_bytes = struct.unpack_from("<3I", data, 52)
    start = at + metadata_bytes + 4 if pto_bytes else at
    packed = change(zlib.decompress(data[start:]))
    sizes = (metadata_bytes, len(packed) + 4) if pto_bytes else (len(packed), 0)
    return resealed(data[:56] + struct.pack("<2I", *sizes) + data[64:start] + packed)


def damaged(path, rng):
    content = path.read_bytes()
    if path.suffix == ".twx" and rng.integers(2):
        return repacked(content, lambda text: zlib.compress(damaged_text(text, rng)))
    if path.suffix == ".twx":
        return resealed(damaged_bytes(content, rng))
    return (damaged_text if path.suffix == ".yaml" else damaged_bytes)(content, rng)
