"""Reads the specification's expressions. The syntax is a subset of Python's, which Python never evaluates."""

import ast
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from tilewright.isa.diagnostics import suggest
from tilewright.isa.dtypes import float_bits
from tilewright.isa.spec.expression import BUILTIN_ARITY, Expr, ExpressionError, apply, const

MAX_STEPS = 5000
_SYNTAX: Mapping[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "shr",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


@dataclass(frozen=True)
class Macro:
    """A function of the specification, expanded where it is called."""

    parameters: tuple[str, ...]
    body: str


def parse(text: str, scope: Mapping[str, Expr], macros: Mapping[str, Macro]) -> Expr:
    """Parses zero or more lines of `name = expression` and a last line that gives the value."""
    try:
        return _expand(text, scope, macros, itertools.count())
    except RecursionError:
        raise ExpressionError("the expression is nested too deeply") from None


def check_syntax(text: str) -> None:
    _statements(text)


@lru_cache(maxsize=1024)
def _statements(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text.strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ExpressionError(f"cannot parse the expression ({getattr(error, 'msg', error)})") from None


def _expand(text: str, scope: Mapping[str, Expr], macros: Mapping[str, Macro], steps: Iterator[int]) -> Expr:
    *bindings, last = _statements(text) or [ast.Pass()]
    names = dict(scope)
    for binding in bindings:
        match binding:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names[name] = _convert(value, names, macros, steps)
            case _:
                raise ExpressionError("every line but the last must be `name = expression`")
    if not isinstance(last, ast.Expr):
        raise ExpressionError("the last line must be an expression")
    return _convert(last.value, names, macros, steps)


def _convert(
    node: ast.expr, scope: Mapping[str, Expr], macros: Mapping[str, Macro], steps: Iterator[int]
) -> Expr:
    def sub(child: ast.expr) -> Expr:
        return _convert(child, scope, macros, steps)

    # Functions of constants fold to one node however much they expand, so the work has its own limit.
    if next(steps) > MAX_STEPS:
        raise ExpressionError(f"the expression expands to more than {MAX_STEPS} terms")
    match node:
        case ast.Constant(value=int(value)) if abs(value) < 1 << 63:
            return const(int(value))
        case ast.Constant(value=float(value)):
            return const(float_bits(value))
        case ast.UnaryOp(ast.USub(), ast.Constant(value=float(value))):
            return const(float_bits(-value))
        case ast.Name(id=name):
            if name not in scope:
                raise ExpressionError(f"unknown name '{name}'", suggest(name, scope))
            return scope[name]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _SYNTAX:
            return apply(_SYNTAX[type(op)], sub(left), sub(right))
        case ast.UnaryOp(ast.USub(), operand):
            return apply("sub", const(0), sub(operand))
        case ast.UnaryOp(ast.Invert(), operand):
            return apply("xor", sub(operand), const(-1))
        case ast.UnaryOp(ast.Not(), operand):
            return apply("eq", sub(operand), const(0))
        case ast.BoolOp(logic, values):
            result, *rest = (apply("ne", sub(value), const(0)) for value in values)
            for term in rest:
                result = apply("and" if isinstance(logic, ast.And) else "or", result, term)
            return result
        case ast.IfExp(test, yes, no):
            return apply("select", sub(test), sub(yes), sub(no))
        case ast.Call(ast.Name(id=name), arguments, []):
            return _call(name, [sub(argument) for argument in arguments], macros, steps)
    raise ExpressionError(f"'{ast.unparse(node)}' is not part of the expression language")


def _call(name: str, args: list[Expr], macros: Mapping[str, Macro], steps: Iterator[int]) -> Expr:
    arity = len(macros[name].parameters) if name in macros else BUILTIN_ARITY.get(name)
    if arity is None:
        raise ExpressionError(f"unknown function '{name}'", suggest(name, [*macros, *BUILTIN_ARITY]))
    if arity != len(args):
        raise ExpressionError(f"{name}() takes {arity} arguments, not {len(args)}")
    if name not in macros:
        return apply(name, *args)
    others = {key: macro for key, macro in macros.items() if key != name}
    return _expand(macros[name].body, dict(zip(macros[name].parameters, args, strict=True)), others, steps)
