"""Translates a whole Python function: a kernel into a module, and whatever it calls into its statements."""

import ast
import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.isa.diagnostics import quote
from tilewright.isa.errors import InputError, SourceError
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.dimensions import dimension_names
from tilewright.pto.annotations import Annotation, Symbol, is_dimension
from tilewright.pto.definition import Definition
from tilewright.pto.forms import Use, apply
from tilewright.pto.operators import in_python
from tilewright.pto.statements import Returned, Statements
from tilewright.pto.values import Data, Renaming, describe, type_syntax
from tilewright.pto.writer import Writer

MAX_CALL_DEPTH = 16


def translate(function: object) -> s.Module:
    definition = Definition(function)
    try:
        return _Function(definition, Writer(), None, 0).module()
    except RecursionError:
        at = definition.at(definition.tree)
        raise at.error("an expression in this kernel is too deep", "name some of its parts") from None


class _Function(Statements):
    def __init__(self, definition: Definition, writer: Writer, renaming: Renaming, depth: int) -> None:
        super().__init__(definition, writer, renaming)
        self._depth = depth

    def module(self) -> s.Module:
        tree, at = self.definition.tree, self.at(self.definition.tree)
        given = tree.args
        if extra := given.vararg or given.kwarg:
            raise self.at(extra).error("a kernel has a fixed list of parameters", "name each of them")
        if default := next(filter(None, [*given.defaults, *given.kw_defaults]), None):
            hint = "make a constant a global, or a parameter of a function that defines the kernel"
            raise self.at(default).error("a kernel's parameter has no default", hint)
        parameters = tuple(map(self._parameter, [*given.posonlyargs, *given.args, *given.kwonlyargs]))
        self._learn(parameters)
        returned = self.block(tree.body, frozenset(), ("result",))
        if returned and returned.value is not None:
            self._return(returned)
        elif all(parameter.access == "in" for parameter in parameters):
            raise at.error(f"{tree.name}() has no output", "return a value, or add a pto.Out[...] parameter")
        return s.Module(tree.name, parameters, tuple(self.writer.statements), at=at)

    def _parameter(self, node: ast.arg) -> s.Parameter:
        if node.annotation is None:
            hint = f'write, for example, {node.arg}: pto.Tensor["i32", "M", "N"]'
            raise self.at(node).error(f"the parameter {quote(node.arg)} has no type", hint)
        written = self._annotation(node.arg, node.annotation)
        declared, name = (
            type_syntax(written, self.at(node.annotation)),
            self.writer.name(node.arg, self.at(node)),
        )
        self.variables[node.arg] = Data(name, declared.kind, declared)
        return s.Parameter(name, declared, written.access, at=name.at)

    def _annotation(self, key: str, node: ast.expr) -> Any:
        written = self.definition.function.__annotations__.get(key)
        if isinstance(written, str):  # `from __future__ import annotations` leaves them unevaluated.
            return in_python(self.at(node), eval, written, dict(self.definition.captured))
        return written

    def _learn(self, parameters: tuple[s.Parameter, ...]) -> None:
        self.outputs = {parameter.name.text for parameter in parameters if parameter.access != "in"}
        hinted = [
            keyword.arg
            for node in ast.walk(self.definition.tree)
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("shape_hint")
            for keyword in node.keywords
            if keyword.arg and is_dimension(keyword.arg)
        ]
        self.dimensions = [*dimension_names(s.Module("", parameters, ())), *hinted]

    def _return(self, returned: Returned) -> None:
        node, at = returned.node.value, self.at(returned.node)
        values = list(returned.value) if isinstance(returned.value, tuple | list) else [returned.value]
        parts = (
            node.elts
            if isinstance(node, ast.Tuple) and len(node.elts) == len(values)
            else [node] * len(values)
        )
        if (annotation := self.definition.tree.returns) is not None:
            written = self._annotation("return", annotation)
            types = written if isinstance(written, tuple) else getattr(written, "__args__", (written,))
            if len(types) != len(values):
                raise at.error(
                    f"this returns {len(values)} value(s), not {len(types)}", "correct the annotation"
                )
            values = [
                self.writer.declare(value, type_syntax(kind, self.at(annotation)), "result")
                if isinstance(kind, Annotation)
                else value
                for value, kind in zip(values, types, strict=True)
            ]
        operands = []
        for part, value in zip(parts, values, strict=True):
            label = part.id if isinstance(part, ast.Name) else "result"
            name, _ = self.writer.named(value, label, self.at(part or returned.node))
            operands.append(s.Operand(name, None if label == name.text else label, at=name.at))
        self.writer.add(s.Operation("return", operands=tuple(operands), at=at))

    def inline(self, callee: Any, use: Use, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        function = getattr(callee, "function", callee)
        if self._depth == MAX_CALL_DEPTH:
            raise use.at.error(
                f"calls nest more than {MAX_CALL_DEPTH} deep", "write a loop in place of recursion"
            )
        try:
            definition = Definition(function)
        except SourceError:
            raise
        except InputError as error:
            problem = f"this call cannot be inlined: {str(error).splitlines()[0]}"
            raise use.at.error(problem, "call a function that is written with `def` in a file") from None
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            hint = f"it takes {', '.join(signature.parameters) or 'nothing'}"
            raise use.at.error(f"{function.__name__}(): {error}", hint) from None
        bound.apply_defaults()
        inner = _Function(definition, self.writer, self.renaming, self._depth + 1)
        if function is not callee:
            inner._learn(callee.module.parameters)
            inner.renaming = self._match(callee.module, bound.arguments, use)
        for name, value in bound.arguments.items():
            inner.bind(name, value, use.at)
        returned = inner.block(definition.tree.body, frozenset(), use.stems)
        return returned and returned.value

    def _match(self, callee: s.Module, arguments: dict[str, Any], use: Use) -> dict[str, s.Expression]:
        """The callee's dimensions, as far as the arguments' types are written out."""
        found: dict[str, s.Expression] = {}
        for parameter in callee.parameters:
            key, wanted = parameter.name.text, parameter.type
            if isinstance(arguments[key], np.ndarray):
                arguments[key] = self.writer.constant(arguments[key], "tensor", key, use.at)
            value, hint = arguments[key], "give it the type of its annotation; no cast is implicit"
            if not isinstance(value, Data) or value.kind == "tile":
                raise use.at.error(
                    f"{callee.name}() takes a {wanted.kind} as {quote(key)}, not {describe(value)}", hint
                )
            if (given := value.declared) is None:
                continue
            if (given.dtype, len(given.shape)) != (wanted.dtype, len(wanted.shape)):
                problem = (
                    f"{callee.name}() takes {wanted.dtype} with {len(wanted.shape)} axes as {quote(key)}"
                )
                raise value.name.at.error(f"{problem}, not {given.dtype} with {len(given.shape)}", hint)
            for axis, (size, actual) in enumerate(zip(wanted.shape, given.shape, strict=True)):
                size = found.setdefault(size.text, actual) if isinstance(size, s.Word) else size
                if size != actual and (size in found.values() or isinstance(size, s.Literal)):
                    agree = Symbol(s.Call("==", (size, actual), at=use.at))
                    message = f"axis {axis} of {quote(key)} does not suit {callee.name}()"
                    apply("shape_check", replace(use, stems=(), places={}), agree, message)
        return found
