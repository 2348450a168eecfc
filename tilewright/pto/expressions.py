"""Translates Python expressions. Whatever involves no value of the kernel's is left to Python to work out."""

import ast
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from types import FunctionType
from typing import Any

import numpy as np

from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.pto import syntax as s
from tilewright.pto import operators
from tilewright.pto.annotations import Annotation, Symbol
from tilewright.pto.definition import Definition
from tilewright.pto.forms import Form, OutsideKernel, Use, apply
from tilewright.pto.liveness import assigned
from tilewright.pto.operators import in_python
from tilewright.pto.values import Data, Renaming, Undefined, describe, is_static, placed
from tilewright.pto.writer import Writer, renamed
from tilewright.sources.pto_program import PtoProgram

#: Built-in functions that look no deeper than a tuple or a list.
_ON_CONTAINERS = (len, tuple, list, zip, enumerate, reversed, dict)


class Expressions(ABC):
    def __init__(self, definition: Definition, writer: Writer, renaming: Renaming) -> None:
        self.definition, self.writer, self.renaming = definition, writer, renaming
        self.at, self._captured = definition.at, definition.captured
        #: Dimensions of the parameters, which a global of the same name must not hide.
        self.dimensions: list[str] = []
        #: The parameters that are `Out` or `InOut`.
        self.outputs: set[str] = set()
        unset = Undefined("is used before it is assigned", "assign it on an earlier line")
        self.variables: dict[str, Any] = dict.fromkeys(assigned(*definition.tree.body), unset)

    @abstractmethod
    def inline(self, callee: Any, use: Use, arguments: list[Any], keywords: dict[str, Any]) -> Any: ...

    def evaluate(self, node: ast.expr, stems: tuple[str, ...] = ("",)) -> Any:
        """`stems` are as in a `Use`."""
        at = self.at(node)
        use = Use(self.writer, at, stems if len(stems) == 1 else ("",), self.renaming)
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._here(self.look_up(name, at), at)
            case ast.Tuple(items) | ast.List(items):
                return (tuple if isinstance(node, ast.Tuple) else list)(self._items(items))
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.evaluate(part) for part in (lower, upper, step)))
            case ast.Attribute(owner, name):
                return self._here(self._attribute(self.evaluate(owner), name, at), at)
            case ast.Subscript(owner, index):
                return self._here(self._subscript(self.evaluate(owner), self.evaluate(index), use), at)
            case ast.UnaryOp(operator, operand):
                return operators.unary(use, operator, self.evaluate(operand))
            case ast.BinOp(left, operator, right):
                use = replace(use, at=self.definition.after(left))
                return operators.binary(use, operator, self.evaluate(left), self.evaluate(right))
            case ast.Compare():
                return self._comparison(self.evaluate(node.left), node.left, node.ops, node.comparators, use)
            case ast.BoolOp(operator, (first, *others)):
                rest = (
                    others[0]
                    if len(others) == 1
                    else ast.copy_location(ast.BoolOp(operator, others), others[0])
                )
                return self._logical(operator, self.evaluate(first), lambda: self.evaluate(rest), use)
            case ast.IfExp(test, then, otherwise):
                condition = self.condition(self.evaluate(test), self.at(test))
                return self._choice(
                    condition, lambda: self.evaluate(then), lambda: self.evaluate(otherwise), use
                )
            case ast.Call():
                return self._call(node, replace(use, stems=stems))
        hint = "work it out before the kernel, or in a function that takes only Python's values"
        raise at.error(f"a kernel cannot hold {quote(ast.unparse(node))}", hint)

    def look_up(self, name: str, at: s.Location) -> Any:
        if name in self.variables:
            if isinstance(value := self.variables[name], Undefined):
                raise at.error(f"{quote(name)} {value.problem}", value.hint)
            return value
        if name in self.dimensions:
            return Symbol(s.Word(name))
        if name not in self._captured:
            close = suggest(name, [*self.variables, *self.dimensions, *self.definition.function.__globals__])
            hint = close if close.startswith("did") else "define it above the kernel"
            raise at.error(f"{quote(name)} is not defined", hint)
        return self._captured[name]

    def condition(self, value: Any, at: s.Location) -> bool | s.Expression:
        if isinstance(value, Data):
            hint = "test one element, as in x[0, 0] > 0, or choose by element with pto.TSEL"
            raise at.error(f"a condition is a scalar, not {describe(value)}", hint)
        return value.expression if isinstance(value, Symbol) else in_python(at, bool, value)

    def _here(self, value: Any, at: s.Location) -> Any:
        """Errors about a value point at its use."""
        if isinstance(value, Data):
            return replace(value, name=replace(value.name, at=at))
        if isinstance(value, Symbol):
            return Symbol(replace(placed(value.expression, at, self.renaming), at=at))
        return type(value)(self._here(item, at) for item in value) if type(value) in (tuple, list) else value

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.sequence(self.evaluate(node.value), self.at(node))
            else:
                items.append(self.evaluate(node))
        return items

    def sequence(self, value: Any, at: s.Location) -> list[Any]:
        if not isinstance(value, tuple | list | range | np.ndarray):
            raise at.error(f"{describe(value)} cannot be taken apart", "give a tuple, a list or a range")
        return in_python(at, list, value)

    def _attribute(self, owner: Any, name: str, at: s.Location) -> Any:
        if isinstance(owner, list) and not hasattr(tuple, name):
            raise at.error("a list cannot change within a kernel", "write items = [*items, item]")
        if not isinstance(owner, Data | Symbol):
            try:
                return getattr(owner, name)
            except AttributeError:
                hint = suggest(name, dir(owner))
                raise at.error(f"{describe(owner)} has no attribute {quote(name)} here", hint) from None
        if isinstance(owner, Symbol) or name not in ("shape", "dtype"):
            hint = "a tensor has .shape and .dtype; operations are functions, as in pto.cast(x, ...)"
            raise at.error(f"{describe(owner)} has no attribute {quote(name)}", hint)
        # A tile's valid region may be less than its type says.
        if owner.declared is None or (name == "shape" and owner.kind == "tile"):
            hint = "take it from a parameter, or from a tensor whose type is written out"
            raise at.error(f"the {name} of this {owner.kind} is not known yet", hint)
        if name == "dtype":
            return owner.declared.dtype
        return tuple(
            size.value if isinstance(size, s.Literal) else Symbol(size) for size in owner.declared.shape
        )

    def _subscript(self, owner: Any, index: Any, use: Use) -> Any:
        if isinstance(owner, Annotation):
            return owner[index]
        indices = index if isinstance(index, tuple) else (index,)
        if isinstance(owner, Data) or (isinstance(owner, np.ndarray) and not is_static(index)):
            if not all(isinstance(one, Symbol | int | np.integer) for one in indices):
                hint = "read a part with pto.load(x, at=(i, j), shape=(rows, columns))"
                raise use.at.error("an index picks one element, with a whole number for each axis", hint)
            return apply("element", use, owner, at=indices)
        if isinstance(owner, Symbol) or not is_static(index):
            hint = "only a tensor, a tile or a NumPy array takes an index that Python does not know"
            raise use.at.error(f"{describe(owner)} cannot have this index", hint)
        return in_python(use.at, lambda: owner[index])

    def _comparison(
        self, left: Any, node: ast.expr, ops: Sequence[ast.cmpop], others: Sequence[ast.expr], use: Use
    ) -> Any:
        right = self.evaluate(others[0])
        first = operators.binary(replace(use, at=self.definition.after(node)), ops[0], left, right)
        if len(ops) == 1:
            return first
        return self._logical(
            ast.And(), first, lambda: self._comparison(right, others[0], ops[1:], others[1:], use), use
        )

    def _logical(self, operator: ast.boolop, first: Any, second: Callable[[], Any], use: Use) -> Any:
        condition = self.condition(first, use.at)
        if isinstance(operator, ast.And):
            return self._choice(condition, second, lambda: first, use)
        return self._choice(condition, lambda: first, second, use)

    def _choice(
        self, condition: bool | s.Expression, then: Callable[[], Any], otherwise: Callable[[], Any], use: Use
    ) -> Any:
        """As in Python, the side that is not chosen is not computed, so it cannot fail."""
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        stem = use.stems[0] or "choice"
        with self.writer.body(use.at) as first:
            a = then()
        with self.writer.body(use.at) as second:
            b = otherwise()
        if not first and not second and (plain := operators.without_branch(use, condition, a, b)) is not None:
            return plain
        bodies, values = [], []
        for computed, value in ((first, a), (second, b)):
            with self.writer.body(use.at) as ending:
                name, value = self.writer.named(value, stem, use.at)
                self.writer.finish([name], use.at)
            bodies.append((*computed, *ending))
            values.append(value)
        result = self.writer.name(stem, use.at)
        self.writer.add(s.If((result,), condition, bodies[0], bodies[1], at=use.at))
        return renamed(merged(values[0], values[1], "the result", use.at), result)

    def _call(self, node: ast.Call, use: Use) -> Any:
        callee, arguments = self.evaluate(node.func), self._items(node.args)
        places: dict[int | str, s.Location] = dict(enumerate(map(self.at, node.args)))
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            given = {keyword.arg: value} if keyword.arg else in_python(self.at(keyword), dict, value)
            keywords |= given
            places |= dict.fromkeys(given, self.at(keyword))
        use = replace(use, places=places)
        if isinstance(callee, Form):
            try:
                inspect.signature(callee.build).bind(use, *arguments, **keywords)
            except TypeError as error:
                names = ", ".join(list(inspect.signature(callee.build).parameters)[1:])
                raise use.at.error(f"pto.{callee.name}: {error}", f"it takes {names or 'nothing'}") from None
            return callee.build(use, *arguments, **keywords)
        if isinstance(callee, PtoProgram):
            return self.inline(callee, use, arguments, keywords)
        if isinstance(callee, Annotation) or any(callee is known for known in _ON_CONTAINERS):
            result = in_python(use.at, lambda: callee(*arguments, **keywords))
            return (
                in_python(use.at, list, result) if isinstance(result, zip | enumerate | reversed) else result
            )
        if is_static([callee, arguments, keywords]):
            # A helper may build tiles out of plain numbers, which only shows when it is tried.
            with suppress(OutsideKernel):
                return self._here(in_python(use.at, lambda: callee(*arguments, **keywords)), use.at)
        use_of_one = replace(use, stems=use.stems if len(use.stems) == 1 else ("",))
        if (callee is min or callee is max) and not keywords:
            items = self.sequence(arguments[0], use.at) if len(arguments) == 1 else arguments
            return reduce(lambda a, b: operators.extreme(use_of_one, callee.__name__, a, b), items)
        if callee is abs and len(arguments) == 1:
            return operators.absolute(use_of_one, arguments[0])
        if isinstance(callee, FunctionType):
            return self.inline(callee, use, arguments, keywords)
        hint = "use an operation, as in pto.add(a, b); `tilewright debug` shows values as a kernel runs"
        raise use.at.error(f"{quote(ast.unparse(node.func))} cannot take a kernel's values", hint)


def merged(a: Data | Symbol, b: Data | Symbol, what: str, at: s.Location) -> Data | Symbol:
    """What is known of a value that is one of the two."""
    if describe(a) != describe(b):
        raise at.error(
            f"{what} is {describe(a)} on one path and {describe(b)} on the other", "make them alike"
        )
    if isinstance(a, Data) and isinstance(b, Data) and a.declared != b.declared:
        return replace(a, declared=None)
    return a
