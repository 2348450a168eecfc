"""Cuts PTO text into tokens."""

import re
from typing import NamedTuple

from tilewright.isa.diagnostics import Source, quote

_TOKENS = re.compile(
    r"""(?:[^\S\n]|\#[^\n]*|\\\n)*+(?:
        (?P<name>%[\w.]+)
      | (?P<bytes>b64"[^"\n]*")
      | (?P<word>@?[^\W\d][\w.]*)
      | (?P<number>\d(?:[eE][-+]\d|[\w.])*+)
      | (?P<mark>[=!<>]=|[-+*/%=<>(){}\[\],:])
      | (?P<newline>\n)
      | (?P<text>"(?:[^"\\\n]|\\.)*+")
      | (?P<end>\Z)
      | (?P<other>.)
    )""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


def tokenize(source: Source) -> list[Token]:
    """The list ends with one token of the kind `end`. Lines run on within round and square brackets."""
    tokens, depth = [], 0
    for found in _TOKENS.finditer(source.text):
        kind = found.lastgroup or "other"
        text = found[kind]
        if kind == "mark":
            depth += (text in "([") - (text in ")]")
        elif kind == "newline" and depth > 0:
            continue
        elif kind == "other":
            if text == '"':
                raise source.error(
                    found.start(kind), "this text is never closed", 'end it with " on its line'
                )
            hint = "remove the Markdown fence" if text == "`" else "comments start with #"
            raise source.error(found.start(kind), f"unexpected character {quote(text)}", hint)
        tokens.append(Token(kind, text, found.start(kind)))
        if kind == "end":
            break
    return tokens
