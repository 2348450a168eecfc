"""What a Python expression stands for in a kernel: `Data`, a `Symbol`, or else an ordinary Python object."""

import ast
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.isa.diagnostics import quote
from tilewright.isa.dtypes import dtype_name
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.scope import element_type
from tilewright.pto.annotations import Annotation, Symbol, is_dimension

#: PTO's names for Python's operators on whole numbers.
SCALAR_OPERATORS: Mapping[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}

#: What the dimensions of an inlined kernel are in its caller. None, in the outermost one, leaves them be.
Renaming = Mapping[str, s.Expression] | None


@dataclass(frozen=True, eq=False)
class Data:
    """A tensor, a tile or a segment. Its type is only known here where the user wrote it."""

    name: s.Name
    kind: str
    declared: s.TypeSyntax | None = None


@dataclass(frozen=True)
class Undefined:
    """A variable that cannot be read, and why."""

    problem: str
    hint: str


def is_static(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(is_static, value))
    return (
        all(map(is_static, value.values()))
        if isinstance(value, dict)
        else not isinstance(value, Data | Symbol)
    )


def describe(value: Any) -> str:
    if isinstance(value, Data | Symbol):
        return f"a {value.kind}" if isinstance(value, Data) else "a scalar"
    return "a type" if isinstance(value, Annotation) else f"a Python {type(value).__name__}"


def expression(value: Any, at: s.Location, *, words: bool = False) -> s.Expression:
    """With `words`, a string is written without quotes where that means the same."""
    match value:
        case Symbol():
            return value.expression
        case Data():
            return value.name
        case np.ndarray() | np.generic():
            return expression(value.tolist(), at)
        case bool():
            return s.Word(str(value).lower(), at=at)
        case float() if not math.isfinite(value):
            word = s.Word(str(abs(value)), at=at)
            return s.Call("neg", (word,), at=at) if value < 0 else word
        case str() if words and value.isidentifier() and value[0].islower():
            return s.Word(value, at=at)
        case int():
            return s.Literal(int(value), at=at)
        case float() | str() | bytes():
            return s.Literal(value, at=at)
        case tuple() | list() | range():
            return s.Items(tuple(expression(item, at, words=words) for item in value), at=at)
        case np.dtype() | type():
            return s.Word(dtype_of(value, at), at=at)
    raise at.error(f"{describe(value)} has no meaning in PTO", "give a number, a string or a tuple of those")


def dtype_of(value: Any, at: s.Location) -> str:
    if isinstance(value, str):
        return element_type(value)
    if isinstance(value, np.dtype | type):
        with suppress(TypeError, StopIteration):
            return dtype_name(np.dtype(value))
    shown = quote(value) if isinstance(value, np.dtype | type) else describe(value)
    raise at.error(f"{shown} is no element type", 'give one such as "i8", pto.i32 or np.int16')


def placed(node: s.Expression, at: s.Location, renaming: Renaming) -> s.Expression:
    """An expression that was built outside the kernel, as if it were written `at` that place."""
    if node.at is not s.NOWHERE:
        return node
    match node:
        case s.Call(function, arguments):
            return s.Call(function, tuple(placed(part, at, renaming) for part in arguments), at=at)
        case s.Word(text) if renaming is not None:
            if text not in renaming:
                hint = "call this kernel with values whose types are written out, or use a plain function"
                raise at.error(f"the caller does not give the dimension {quote(text)}", hint)
            return renaming[text]
        case s.Word(text):
            return s.Word(text, at=at)
    assert isinstance(node, s.Literal)
    return s.Literal(node.value, at=at)


def type_syntax(written: Any, at: s.Location, renaming: Renaming = None) -> s.TypeSyntax:
    if not isinstance(written, Annotation) or not written.items:
        hint = 'write a type as pto.Tensor["i8", "M", 16], pto.Tile[...] or pto.Out[...]'
        raise at.error("expected a type with its element type and sizes", hint)

    def size(item: Any) -> s.Expression:
        found = _size_from_text(item, at) if isinstance(item, str) else expression(item, at)
        return placed(found, at, renaming)

    def setting(key: str, value: Any) -> s.Setting:
        if isinstance(value, tuple | list):
            return s.Setting(key, s.Items(tuple(map(size, value)), at=at), at=at)
        return s.Setting(key, expression(value, at, words=True), at=at)

    settings = tuple(setting(key, value) for key, value in written.settings if value is not None)
    dtype, *sizes = written.items
    return s.TypeSyntax(written.kind, dtype_of(dtype, at), tuple(map(size, sizes)), settings, at=at)


def _size_from_text(text: str, at: s.Location) -> s.Expression:
    error = at.error(
        f"{quote(text)} is no size",
        'a dimension starts with a capital; write "M", or arithmetic such as "M + 1"',
    )

    def convert(node: ast.expr) -> s.Expression:
        match node:
            case ast.Name(name) if is_dimension(name):
                return s.Word(name)
            case ast.Constant(int() as number):
                return s.Literal(number)
            case ast.BinOp(left, operator, right) if type(operator) in SCALAR_OPERATORS:
                return s.Call(SCALAR_OPERATORS[type(operator)], (convert(left), convert(right)))
        raise error

    try:
        return convert(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        raise error from None
