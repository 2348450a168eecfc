"""Cuts PTO text into tokens."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from tilewright.isa.diagnostics import Source, quote
from tilewright.isa.errors import SourceError
from tilewright.isa.pto import syntax as s

_TEXT = r'"(?:[^"\\\n]|\\.)*+"'
_TOKENS = re.compile(
    rf"""(?:[^\S\n]|[\u200b\u2060\ufeff]|\#[^\n]*|\\[^\S\n]*\n)*+(?:
        (?P<name>%(?:[\w.]+|{_TEXT}))
      | (?P<bytes>b64"[^"\n]*")
      | (?P<word>@?[^\W\d][\w.]*|@{_TEXT})
      | (?P<number>0[xX]\w*+|\.?\d(?:[eE][-+]\d|[\w.])*+)
      | (?P<mark>[=!<>]=|[-+*%=<>(){{}}\[\],:]|/(?![/*]))
      | (?P<newline>\n)
      | (?P<text>{_TEXT})
      | (?P<end>\Z)
      | (?P<curly>[\u201c\u201d\u201e][^\u201c\u201d"\n]*[\u201c\u201d])
      | (?P<other>.)
    )""",
    re.VERBOSE,
)
#: What a word processor or a web page makes of a minus.
_DASHES = "\u2212\u2013\u2010\u2011"
_HINTS = {
    "`": "remove the Markdown fence",
    "\x1b": "remove the terminal's colour codes",
    ";": "a statement ends with its line, and comments start with #",
    **dict.fromkeys("'\u2018\u2019\u201c\u201d", 'a text stands between two "'),
    **dict.fromkeys("&|!", "write `and`, `or` or `!=`"),
}


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


def tokenize(source: Source) -> Iterator[Token]:
    """The last token is of the kind `end`. Lines run on within round and square brackets."""
    depth = 0
    for found in _TOKENS.finditer(source.text):
        kind = found.lastgroup or "other"
        text, offset = found[kind], found.start(kind)
        if kind == "mark":
            depth += (text in "([") - (text in ")]")
        elif kind == "newline" and depth > 0:
            continue
        elif kind == "curly":
            kind, text = "text", f'"{text[1:-1]}"'
        elif kind == "other" and text in _DASHES:
            kind, text = "mark", "-"
        elif kind == "other":
            if text == '"':
                raise source.error(offset, "this text is never closed", 'end it with " on its line')
            hint = _HINTS.get(text, "comments start with #")
            raise source.error(offset, f"unexpected character {quote(text)}", hint)
        yield Token(kind, text, offset)
        if kind == "end":
            return


T = TypeVar("T")


class TokenReader:
    def __init__(self, source: Source) -> None:
        self._source, self._tokens = source, tokenize(source)
        self._next = next(self._tokens)

    def _unquoted(self, token: Token, start: int = 0) -> str:
        text = token.text[start:]
        try:
            return str(json.loads(text, strict=False)) if text[0] == '"' else text
        except ValueError:
            raise self._source.error(
                token.offset, "this text has a bad escape", "escapes are JSON's"
            ) from None

    def _separated(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self._accept(","):
            self._skip_lines()
            items.append(item())
        return tuple(items)

    def _list(self, item: Callable[[], T], closing: str) -> tuple[T, ...]:
        items = []
        self._skip_lines()
        while not self._accept(closing):
            items.append(item())
            self._skip_lines()
            if self._next.text != closing:
                self._expect(",", f"separate items with commas, and end them with {closing}")
                self._skip_lines()
        return tuple(items)

    def _take(self) -> Token:
        token, self._next = self._next, next(self._tokens, self._next)
        return token

    def _accept(self, text: str) -> bool:
        """Keywords may be in any case."""
        if self._next.text != text and (self._next.kind != "word" or self._next.text.lower() != text):
            return False
        self._next = next(self._tokens, self._next)
        return True

    def _expect(self, text: str, hint: str) -> None:
        if not self._accept(text):
            raise self._unexpected(f"`{text}`", hint)

    def _skip_lines(self) -> None:
        while self._next.kind == "newline":
            self._take()

    def _here(self) -> s.Location:
        return s.Location(self._source, self._next.offset)

    def _unexpected(self, wanted: str, hint: str) -> SourceError:
        found = {"newline": "the end of the line", "end": "the end of the file"}.get(self._next.kind)
        return self._here().error(f"expected {wanted}, but found {found or quote(self._next.text)}", hint)
