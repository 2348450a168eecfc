"""Reads PTO text. docs/pto.md gives the grammar.

It descends by hand, since a generated parser is too slow for the programs that `--emit tile` prints.
"""

import base64
import binascii
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tilewright.isa.diagnostics import Source, quote
from tilewright.isa.errors import SourceError
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.collector import collector_paused
from tilewright.isa.pto.lexer import Token, tokenize
from tilewright.isa.textfile import normalise_newlines, read_text

T = TypeVar("T")

MAX_NESTING = 16
MAX_EXPRESSION_DEPTH = 64
MAX_DIGITS = 40

#: How tightly each infix operator binds.
BINDING = {"or": 1, "and": 2, **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 3)}
BINDING |= {"+": 4, "-": 4, "*": 5, "/": 5, "%": 5}
#: Within a type, `>` ends it.
IN_TYPE = BINDING["+"]


def read_pto(path: str | Path) -> s.Module:
    return parse(read_text(path), path)


def parse(text: str, path: str | Path = "<pto>") -> s.Module:
    """Raises `SourceError` at the first mistake."""
    with collector_paused():
        return _Parser(Source(str(path), normalise_newlines(text.removeprefix("\ufeff")))).module()


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source, self._tokens = source, tokenize(source)
        self._next = next(self._tokens)
        self._nesting = self._deepest = 0
        #: Whether the search for an `else` went past the end of the statement's line.
        self._line_ended = False

    def module(self) -> s.Module:
        self._skip_lines()
        at = self._here()
        if self._take().text.lower() != "pto":
            raise at.error("this is not PTO text", f"start with the line `pto {s.VERSION}`")
        if self._next.text != str(s.VERSION):
            hint = f"this Tilewright reads version {s.VERSION}"
            raise self._here().error(f"unknown version {quote(self._next.text)}", hint)
        self._take()
        self._skip_lines()
        at = self._here()
        self._expect("func", "a program is `func @name(parameters) { ... }`")
        if not self._next.text.startswith("@"):
            raise self._unexpected("the function's name", "write it as @name")
        name = self._unquoted(self._take(), 1)
        self._expect("(", "list the parameters, as in (%a: tensor<i8[M, N]>)")
        module = s.Module(name, self._list(self._parameter, ")"), self._block(), at=at)
        self._skip_lines()
        if self._next.kind != "end":
            raise self._unexpected("the end of the file", "a file holds one function")
        return module

    def _parameter(self) -> s.Parameter:
        name = self._name()
        label = self._text() if self._next.kind == "text" else None
        self._expect(":", "a parameter has a type, as in %a: tensor<i8[M, N]>")
        access = self._take().text.lower() if self._next.text.lower() in ("in", "out", "inout") else "in"
        return s.Parameter(name, self._type(), access, label, at=name.at)

    def _block(self) -> tuple[s.Statement, ...]:
        self._skip_lines()
        opening = self._here()
        self._expect("{", "a body stands between { and }")
        self._nest(opening)
        statements = []
        self._skip_lines()
        while not self._accept("}"):
            if self._next.kind == "end":
                raise opening.error("this { is never closed", "add } after the last statement")
            statements.append(self._statement())
            ended, self._line_ended = self._line_ended, False
            if not ended and self._next.kind not in ("newline", "end") and self._next.text != "}":
                raise self._unexpected(
                    "the end of the line", "write `%r = name operands {attributes} : type`"
                )
            self._skip_lines()
        self._nesting -= 1
        return tuple(statements)

    def _nest(self, at: s.Location) -> None:
        self._nesting += 1
        if self._nesting > MAX_NESTING + 1:
            raise at.error(f"bodies nest more than {MAX_NESTING} deep", "flatten some of them")

    def _statement(self) -> s.Statement:
        results = self._separated(self._name) if self._next.kind == "name" else ()
        if results:
            self._expect("=", "results are followed by = and an operation")
        at = self._here()
        if self._next.kind != "word":
            raise self._unexpected("an operation", "a scalar is named with `let`, as in %n = let M - 1")
        name = self._take().text
        match name.lower():
            case "loop":
                return self._loop(results, at)
            case "if":
                return self._if(results, at)
            case "else":
                raise at.error("this `else` follows no `if`", "write `if condition { ... } else { ... }`")
            case "return" | "yield":
                name = name.lower()
            case "fused":
                return s.Fused(results, self._block(), at=at)
            case "let":
                if len(results) != 1:
                    raise at.error("`let` names one scalar", "write %name = let expression")
                return s.Let(results[0], self._expression(), at=at)
        operands = self._separated(self._operand) if self._next.kind in ("name", "word", "text") else ()
        attributes = self._list(self._setting, "}") if self._accept("{") else ()
        types = self._separated(self._type) if self._accept(":") else ()
        return s.Operation(name, results, operands, attributes, types, at=at)

    def _if(self, results: tuple[s.Name, ...], at: s.Location) -> s.If:
        condition, then = self._expression(), self._block()
        ended = self._next.kind == "newline"
        self._skip_lines()
        if not self._accept("else"):
            self._line_ended = ended
            return s.If(results, condition, then, at=at)
        inner = self._here()
        if not self._accept("if"):
            return s.If(results, condition, then, self._block(), at=at)
        # `else if` is a body of one choice, whose results it yields.
        self._nest(inner)
        choice = self._if(results, inner)
        self._nesting -= 1
        ending = s.Operation("yield", operands=tuple(s.Operand(name, at=inner) for name in results), at=inner)
        return s.If(results, condition, then, (choice, ending) if results else (choice,), at=at)

    def _loop(self, results: tuple[s.Name, ...], at: s.Location) -> s.Loop:
        hint = "write `loop %i = 0 to N step 1 carry (%sum = %first) {`"

        def carried() -> tuple[s.Name, s.Name]:
            name = self._name()
            self._expect("=", hint)
            return name, self._name()

        index = self._name()
        self._expect("=", hint)
        start = self._expression()
        self._expect("to", hint)
        stop, step = self._expression(), self._expression() if self._accept("step") else None
        pairs: tuple[tuple[s.Name, s.Name], ...] = ()
        if self._accept("carry"):
            self._expect("(", hint)
            pairs = self._list(carried, ")")
        return s.Loop(results, index, start, stop, step, pairs, self._block(), at=at)

    def _operand(self) -> s.Operand:
        at, role = self._here(), None
        if self._next.kind in ("word", "text"):
            role = self._unquoted(self._take())
            self._expect("=", "a value's name starts with %, and attributes stand between { and }")
        return s.Operand(self._name(), role, at=at)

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
