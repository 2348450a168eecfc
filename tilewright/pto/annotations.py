"""The types and dimensions with which a kernel's parameters are annotated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tilewright.isa.diagnostics import quote
from tilewright.isa.errors import InputError
from tilewright.isa.pto import syntax as s


def _infix(function: str, *, reflected: bool = False) -> Callable[["Symbol", Any], "Symbol"]:
    def method(self: "Symbol", other: Any) -> "Symbol":
        if not isinstance(other, Symbol | int):
            return NotImplemented
        pair = self.expression, other.expression if isinstance(other, Symbol) else s.Literal(int(other))
        return Symbol(s.Call(function, pair[::-1] if reflected else pair))

    return method


@dataclass(frozen=True, eq=False)
class Symbol:
    """A whole number that Python does not know: a dimension, an index, an element, or their arithmetic."""

    expression: s.Expression

    __add__, __radd__ = _infix("+"), _infix("+", reflected=True)
    __sub__, __rsub__ = _infix("-"), _infix("-", reflected=True)
    __mul__, __rmul__ = _infix("*"), _infix("*", reflected=True)
    __floordiv__, __rfloordiv__ = _infix("/"), _infix("/", reflected=True)
    __mod__, __rmod__ = _infix("%"), _infix("%", reflected=True)

    def __bool__(self) -> bool:
        raise InputError("a dimension has no value outside a kernel")


@dataclass(frozen=True, eq=False)
class Annotation:
    """Such as `Tile["i8", 16, "K"]`. Calling it adds settings, as in `Tile[...](pad="zero")`."""

    kind: str
    access: str = "in"
    #: The element type, and then each size.
    items: tuple[Any, ...] = ()
    settings: tuple[tuple[str, Any], ...] = ()

    def __getitem__(self, items: Any) -> "Annotation":
        items = items if isinstance(items, tuple) else (items,)
        flat = [part for item in items for part in (item if isinstance(item, tuple) else (item,))]
        return replace(self, items=tuple(flat))

    def __call__(self, **settings: Any) -> "Annotation":
        return replace(self, settings=tuple((dict(self.settings) | settings).items()))


Tensor, Tile = Annotation("tensor"), Annotation("tile")
Segment = In = Annotation("segment")
Out, InOut = Annotation("segment", "out"), Annotation("segment", "inout")


def dims(*names: str) -> tuple[Symbol, ...]:
    """Dimensions as Python variables: `M, N = dims("M", "N")`, or `dims("M N")`."""
    words = " ".join(names).replace(",", " ").split()
    for word in words:
        if not is_dimension(word):
            raise InputError(f"{quote(word)} is no dimension; their names start with a capital")
    return tuple(Symbol(s.Word(word)) for word in words)


def is_dimension(word: str) -> bool:
    return word.isidentifier() and word[0].isupper()
