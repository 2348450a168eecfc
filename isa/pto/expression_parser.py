"""Reads the parts of a PTO statement: names, expressions, attributes and types."""

import base64
import binascii

from tilewright.isa.diagnostics import Source, quote
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.lexer import TokenReader
from tilewright.isa.pto.syntax import BINDING, IN_TYPE

MAX_EXPRESSION_DEPTH = 64
MAX_DIGITS = 40


class ExpressionParser(TokenReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._deepest = 0

    def _setting(self, binding: int = 0) -> s.Setting:
        at = self._here()
        if self._next.kind not in ("word", "text"):
            raise self._unexpected("an attribute", "write {key=value, key=value}")
        key = self._unquoted(self._take())
        if not key:
            raise at.error("this attribute has no name", "write {key=value, key=value}")
        self._expect("=", "give the attribute a value, as in key=1")
        return s.Setting(key, self._expression(binding), at=at)

    def _type(self) -> s.TypeSyntax:
        at, hint = self._here(), "write a type as tensor<i8[M, 16]>, tile<...> or segment<...>"
        if self._next.text.lower() not in ("tensor", "tile", "segment"):
            raise self._unexpected("a type", hint)
        kind = self._take().text.lower()
        self._expect("<", hint)
        if self._next.kind != "word":
            raise self._unexpected("an element type", hint)
        dtype = self._take().text
        self._expect("[", hint)
        shape, settings = self._list(self._expression, "]"), []
        while self._accept(","):
            settings.append(self._setting(IN_TYPE))
        self._expect(">", hint)
        return s.TypeSyntax(kind, dtype, shape, tuple(settings), at=at)

    def _expression(self, binding: int = 0, depth: int = 0) -> s.Expression:
        outer, self._deepest = self._deepest, depth
        left = self._term(depth)
        while (tightness := BINDING.get(self._next.text.lower(), -1)) >= binding:
            # All that stands to the left sinks by one.
            self._reach(self._deepest + 1)
            at, operator = self._here(), self._take().text.lower()
            left = s.Call(operator, (left, self._expression(tightness + 1, depth + 1)), at=at)
        self._deepest = max(outer, self._deepest)
        return left

    def _reach(self, depth: int) -> None:
        if depth > MAX_EXPRESSION_DEPTH:
            problem = f"an expression is more than {MAX_EXPRESSION_DEPTH} deep"
            raise self._here().error(problem, "name its parts with `let`")
        self._deepest = depth

    def _term(self, depth: int) -> s.Expression:
        at, kind = self._here(), self._next.kind
        if depth >= self._deepest:
            self._reach(depth)
        if kind == "number":
            return s.Literal(self._number(), at=at)
        if kind == "name":
            return self._name()
        if kind == "text":
            return s.Literal(self._text(), at=at)
        if kind == "bytes":
            try:
                return s.Literal(base64.b64decode(self._take().text[4:-1], validate=True), at=at)
            except (binascii.Error, ValueError):
                raise at.error("these bytes are not base64", "print the program again") from None
        if kind == "word":
            word = self._take().text
            if not self._accept("("):
                return s.Word(word, at=at)
            return s.Call(word, self._list(lambda: self._expression(0, depth + 1), ")"), at=at)
        if self._accept("["):
            return s.Items(self._list(lambda: self._expression(0, depth + 1), "]"), at=at)
        if self._accept("-"):
            if self._next.kind == "number":
                return s.Literal(-self._number(), at=at)
            return s.Call("neg", (self._term(depth + 1),), at=at)
        if not self._accept("("):
            raise self._unexpected("a value", "give a number, a dimension, a %scalar, a word or a [list]")
        inner = self._expression(0, depth + 1)
        self._expect(")", "close the bracket")
        return inner

    def _number(self) -> int | float:
        token = self._take()
        try:
            if len(token.text) <= MAX_DIGITS:
                if token.text.isdecimal():
                    return int(token.text)
                if token.text[:2].lower() in ("0x", "0b"):
                    return int(token.text, 0)
                return float(token.text) if set(token.text) & set(".eE") else int(token.text)
        except ValueError:
            pass
        hint = f"write up to {MAX_DIGITS} digits, as in 12, 0xff or 1.5e-3"
        raise self._source.error(token.offset, f"{quote(token.text)} is not a number", hint)

    def _name(self) -> s.Name:
        if self._next.kind != "name":
            raise self._unexpected("a value's name", "names start with %")
        token = self._take()
        return s.Name(self._unquoted(token, 1), at=s.Location(self._source, token.offset))

    def _text(self) -> str:
        return self._unquoted(self._take())
