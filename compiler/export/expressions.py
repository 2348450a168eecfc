"""Syntax for the attributes, types and constants of the compiler's IR."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from tilewright.isa.dtypes import Array
from tilewright.isa.pto import syntax as s

#: A longer constant is written as bytes.
_MOST_LISTED = 32


def expression(value: Any) -> s.Expression:
    if isinstance(value, s.Expression):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return s.Word(str(value).lower())
    if isinstance(value, tuple | list):
        return s.Items(tuple(map(expression, value)))
    return s.Literal(value)


def joined(function: str, parts: Iterable[s.Expression]) -> s.Expression:
    return reduce(lambda left, right: s.Call(function, (left, right)), parts)


def linear(constant: int, terms: Iterable[tuple[s.Name, int]]) -> s.Expression:
    """The sum of `constant` and each name times its factor."""
    parts = [name if factor == 1 else s.Call("*", (name, s.Literal(factor))) for name, factor in terms]
    return joined("+", [*parts, s.Literal(constant)] if constant or not parts else parts)


def type_syntax(kind: str, dtype: str, shape: Iterable[int]) -> s.TypeSyntax:
    return s.TypeSyntax(kind, dtype, tuple(map(expression, shape)))


def contents(data: Array) -> dict[str, Any]:
    """The attributes of a `constant`."""
    if data.dtype.kind in "iu":
        if data.min() == data.max():
            return {"values": data.flat[0]}
        if data.size <= _MOST_LISTED:
            return {"values": data.tolist()}
    return {"data": data.tobytes()}
