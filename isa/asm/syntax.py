"""Parses machine assembly into statements, knowing nothing of any machine."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from tilewright.isa.diagnostics import Source, quote
from tilewright.isa.errors import InputError

MAX_LINES = 4_000_000
MAX_STATEMENT_CHARACTERS = 100_000
MAX_EXPRESSION_DEPTH = 100
MAX_VALUE_BITS = 64

_CONTINUATION = re.compile(r"\\\s*(?:[#;]|$)")
_EXPECTATIONS = (
    ("HEX_BYTES", "write pairs of hexadecimal digits, such as `.data hex 00ff10`"),
    ("LABEL", "a line holds `label:`, an instruction or a directive; comments start with # or ;"),
    ("NUMBER", "a value must come here, such as 16, 0x100 or `4*cols`"),
    ("LSQB", "write the type and shape, such as `i8[4,16]`"),
    ("RSQB", "write the shape as `[4,16]`"),
    ("RPAR", "close the parenthesis"),
    ("FIELD", "write each operand as `field=value`"),
    ("NAME", "a name or a type must come here, as in `.equ N 4`, `.data i8 1, 2` or `.input x i8[4]`"),
    ("COMMA", "separate values with commas"),
)


class AssemblyError(Exception):
    """A mistake at a character offset. `assemble` turns it into a SourceError."""

    def __init__(self, at: int, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.at, self.message, self.hint = at, message, hint


class Term(NamedTuple):
    """A node of an expression: a `number`, a `name`, a `string`, or an operator on two `args`."""

    kind: str
    at: int
    text: str = ""
    number: int = 0
    args: tuple["Term", ...] = ()
    depth: int = 0


class Operand(NamedTuple):
    field: str
    at: int
    value: Term


class Statement(NamedTuple):
    """`kind` is `label`, `instruction` or a directive in lower case, such as `.data`."""

    kind: str
    at: int
    names: tuple[Term, ...] = ()
    values: tuple[Term, ...] = ()
    operands: tuple[Operand, ...] = ()
    data: bytes = b""


def parse_statements(source: Source) -> list[Statement]:
    _check_size(source)
    try:
        # The second line feed ends a last line that a backslash continues.
        statements: Any = _parser().parse(source.text + "\n\n")
    except UnexpectedCharacters as error:
        raise _unexpected(error.pos_in_stream or 0, error.char, error.allowed) from None
    except UnexpectedToken as error:
        raise _unexpected(_at(error.token), error.token, error.accepts) from None
    return list(statements)


def _unexpected(at: int, text: str, expected: set[str]) -> AssemblyError:
    hint = next((hint for terminal, hint in _EXPECTATIONS if terminal in expected), "")
    if not text.isascii():
        hint = "only comments and quoted text may hold characters outside ASCII"
    return AssemblyError(at, f"unexpected {quote(text) if text.strip() else 'end of line'}", hint)


def _check_size(source: Source) -> None:
    if source.text.count("\n") > MAX_LINES:
        raise InputError(f"{source.path} has more than the limit of {MAX_LINES:,} lines")
    start = end = 0
    for line in source.text.split("\n"):
        end += len(line) + 1
        if end - start - 1 > MAX_STATEMENT_CHARACTERS:
            raise AssemblyError(
                start, f"the statement is longer than {MAX_STATEMENT_CHARACTERS:,} characters", "split it"
            )
        if "\\" not in line or not _CONTINUATION.search(line):
            start = end


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("assembly.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_Builder())


def _at(token: Token) -> int:
    return token.start_pos or 0


def _word(token: Token) -> Term:
    if token.type != "STRING":
        return Term("name", _at(token), str(token))
    try:
        text = json.loads(token)
        text.encode()
    except ValueError:
        raise AssemblyError(_at(token), "bad quoted text", 'escape it as in JSON: \\\\, \\", \\n') from None
    return Term("string", _at(token), text)


def _operator(token: Token, at: int, left: Term, right: Term) -> Term:
    depth = 1 + max(left.depth, right.depth)
    if depth > MAX_EXPRESSION_DEPTH:
        message = f"the expression is more than {MAX_EXPRESSION_DEPTH} operators deep"
        raise AssemblyError(_at(token), message, "name its parts with .equ")
    return Term(str(token), at, args=(left, right), depth=depth)


class _Builder(Transformer[Token, Any]):
    """One method for each rule of the grammar, called as the parser reduces it."""

    def start(self, statements: list[Statement]) -> list[Statement]:
        return statements

    def label(self, items: list[Token]) -> Statement:
        at = _at(items[0])
        return Statement("label", at, (Term("name", at, items[0][:-1].rstrip()),))

    def instruction(self, items: list[Any]) -> Statement:
        return Statement("instruction", _at(items[0]), (_word(items[0]),), operands=tuple(items[1:]))

    def directive(self, items: list[Any]) -> Statement:
        return Statement(items[0].lower(), _at(items[0]), values=tuple(items[1:]))

    def equ(self, items: list[Any]) -> Statement:
        return Statement(".equ", _at(items[0]), (_word(items[1]),), (items[2],))

    def tensor(self, items: list[Any]) -> Statement:
        keyword, name, dtype, shape, *operands = items
        return Statement(keyword.lower(), _at(keyword), (_word(name), _word(dtype)), shape, tuple(operands))

    def data(self, items: list[Any]) -> Statement:
        return Statement(".data", _at(items[0]), (_word(items[1]),), tuple(items[2:]))

    def hex_data(self, items: list[Token]) -> Statement:
        data = bytearray()
        for token in items[1:]:
            try:
                data += bytes.fromhex(token)
            except ValueError:
                message = f"{quote(token)} is not pairs of hexadecimal digits"
                raise AssemblyError(_at(token), message, "write bytes in memory order, without 0x") from None
        return Statement(".data", _at(items[0]), data=bytes(data))

    def shape(self, sizes: list[Term]) -> tuple[Term, ...]:
        return tuple(sizes)

    def operand(self, items: list[Any]) -> Operand:
        return Operand(items[0][:-1].rstrip().lower(), _at(items[0]), items[1])

    def string(self, items: list[Token]) -> Term:
        return _word(items[0])

    name = string

    def number(self, items: list[Token]) -> Term:
        token = items[0]
        try:
            value = int(token, 0 if token[1:2].isalpha() else 10)
        except ValueError:
            hint = "write a whole number, such as 4096, 0x1000 or 0b101"
            raise AssemblyError(_at(token), f"{quote(token)} is not a number", hint) from None
        if value.bit_length() > MAX_VALUE_BITS:
            raise AssemblyError(_at(token), f"the number has more than {MAX_VALUE_BITS} bits")
        return Term("number", _at(token), number=value)

    def binary(self, items: list[Any]) -> Term:
        return _operator(items[1], items[0].at, items[0], items[2])

    def unary(self, items: list[Any]) -> Term:
        at = _at(items[0])
        return _operator(items[0], at, Term("number", at), items[1])
