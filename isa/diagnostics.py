"""Builds error messages that point into a text and suggest a name."""

import difflib
import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tilewright.isa.errors import SourceError

_EXCERPT_WIDTH = 120
_MAX_CANDIDATES = 2000


@dataclass(frozen=True)
class Source:
    """A file's text, whose lines end in line feeds."""

    path: str
    text: str

    def line_at(self, offset: int) -> int:
        return bisect_left(self._line_ends, offset) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]

    def error(self, offset: int, message: str, hint: str = "") -> SourceError:
        """An error at a character offset. Only the nearby part of a long line is shown."""
        start = self.text.rfind("\n", 0, offset) + 1
        first = start if offset - start < _EXCERPT_WIDTH else offset - _EXCERPT_WIDTH // 2
        excerpt = self.text[first : first + _EXCERPT_WIDTH].partition("\n")[0]
        return SourceError(
            printable(message),
            path=self.path,
            line=self.line_at(offset),
            column=offset - start + 1,
            source="".join(character if character.isprintable() else " " for character in excerpt).rstrip(),
            caret=offset - first + 1,
            hint=printable(hint),
        )


def printable(text: str) -> str:
    """The text on one line, with control characters escaped."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def quote(value: object) -> str:
    """A user's word for a message, cut short if it is long."""
    text = str(value)
    return f"'{printable(text[:60])}{'...' if len(text) > 60 else ''}'"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest choice, or else lists them."""
    names = list(choices)[:_MAX_CANDIDATES]
    by_lower_case = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(word[:60].lower(), by_lower_case, n=1):
        return f"did you mean {quote(by_lower_case[close[0]])}?"
    return f"choose from {', '.join(names[:50])}{', ...' if len(names) > 50 else ''}" if names else ""
