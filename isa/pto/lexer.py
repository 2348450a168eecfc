"""Cuts PTO text into tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tilewright.isa.diagnostics import Source, quote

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
