"""Steps through the tokens of PTO text, looking one ahead."""

import json
from collections.abc import Callable
from typing import TypeVar

from tilewright.isa.diagnostics import Source, quote
from tilewright.isa.errors import SourceError
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.lexer import Token, tokenize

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
