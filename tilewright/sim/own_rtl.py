"""Joins a user's Verilog files and their includes into one text, which can be cached, sent and kept."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tilewright.files import read_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.textfile import MAX_TEXT_BYTES, normalise_newlines
from tilewright.sim.cache import cached, content_key

#: Verilog files and folders of them, or None for the generated accelerator.
Rtl = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None

_SUFFIXES = (".v", ".sv")
_MAX_DEPTH, _MAX_INCLUDES = 64, 1000
# Comments and strings are matched only so that an `include within one is left alone.
_INCLUDE = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|`include\s*"([^"\n]+)"', re.DOTALL)


def as_one_file(rtl: Rtl) -> Path | None:
    """A file that needs no other: the given one if it can be, or else one in the cache."""
    files = _files(rtl)
    if not files:
        return None
    text = _Joiner(files).text()
    if len(files) == 1 and files[0].is_file() and text.encode() == read_bytes(files[0]):
        return files[0]
    name = files[0].name if len(files) == 1 else "joined.v"
    return cached("verilog", content_key(name, text), name, lambda target: target.write_bytes(text.encode()))


def _files(rtl: Rtl) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, [rtl] if isinstance(rtl, str | os.PathLike) else rtl or ()):
        if not os.path.isdir(path):
            files.append(path)
        elif found := sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in _SUFFIXES):
            files += found
        else:
            raise InputError(f"{path} has no {' or '.join(_SUFFIXES)} file")
    return list({os.path.realpath(file): file for file in files}.values())


class _Joiner:
    """`line directives make a simulator's messages name the user's own files and lines."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files, self._included = files, list[str]()
        self._size = 0

    def text(self) -> str:
        texts = {file: self._expanded(file, ()) for file in self._files}
        if len(texts) == 1 and not self._included:
            return texts[self._files[0]]
        # A folder may hold a file that another one includes.
        alone = [file for file in texts if os.path.realpath(file) not in self._included]
        return "".join(_marked(file, 1) + texts[file] for file in alone or self._files[:1])

    def _expanded(self, file: Path, within: tuple[str, ...]) -> str:
        text = normalise_newlines(read_bytes(file).decode("utf-8-sig", errors="replace"))
        within = (*within, os.path.realpath(file))
        self._size += len(text)
        if self._size > MAX_TEXT_BYTES or len(within) > _MAX_DEPTH or len(self._included) > _MAX_INCLUDES:
            raise InputError(
                f"{file}: the Verilog is beyond {MAX_TEXT_BYTES >> 20} MiB, {_MAX_INCLUDES} includes "
                f"or {_MAX_DEPTH} levels of them"
            )

        def include(match: re.Match[str]) -> str:
            folders = [file.parent, *(given.parent for given in self._files)] if match[1] else []
            found = next((f / match[1] for f in folders if os.path.isfile(f / match[1])), None)
            if found is None:
                return match[0]  # The simulator reports a missing file, unless an `ifdef hides it.
            if os.path.realpath(found) in within:
                return ""  # Its include guard would leave nothing.
            self._included.append(os.path.realpath(found))
            line = text.count("\n", 0, match.end()) + 1
            return _marked(found, 1) + self._expanded(found, within) + _marked(file, line)

        return _INCLUDE.sub(include, text) if "`include" in text else text


def _marked(file: Path, line: int) -> str:
    name = re.sub(r"[^\w. +-]", "_", file.name, flags=re.ASCII)
    return f'\n`line {line} "{name}" 0\n'
