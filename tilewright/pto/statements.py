"""Translates Python statements, whose variables change, into PTO's, whose values do not."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.isa.diagnostics import quote
from tilewright.isa.pto import syntax as s
from tilewright.pto import forms, operators
from tilewright.pto.annotations import Annotation, Symbol
from tilewright.pto.expressions import Expressions, merged
from tilewright.pto.forms import Use, apply
from tilewright.pto.liveness import assigned, live_before, live_between_iterations
from tilewright.pto.values import Undefined, expression, is_static, type_syntax
from tilewright.pto.writer import renamed

Live = frozenset[str]

_REFUSED: dict[type[ast.stmt], tuple[str, str]] = {
    ast.While: ("`while`", "write `for i in range(limit):` with an `if` inside"),
    ast.Break: ("`break`", "put the rest of the loop under an `if`"),
    ast.Continue: ("`continue`", "put the rest of the body under an `if`"),
    ast.Raise: ("`raise`", 'write `assert condition, "message"`'),
    ast.FunctionDef: ("a function's definition", "define it above the kernel"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), ("`import`", "move it above the kernel")),
}
_ONE_PATH = Undefined("is assigned on one path only", "assign it before the `if`, or in every branch")
_IN_LOOP = Undefined(
    "has no value outside its loop's body", "assign it before the loop, which then carries it"
)
_INDEX = Undefined(
    "is a loop's index, which ends with the loop", "copy it to a variable that the loop carries"
)


@dataclass(frozen=True)
class Returned:
    value: Any
    node: ast.Return


class Statements(Expressions):
    def block(self, body: Sequence[ast.stmt], live: Live, stems: tuple[str, ...] = ("",)) -> Returned | None:
        """`live` is what may be read after the body. `stems` are for what it returns."""
        lives = [live]
        for statement in reversed(body[1:]):
            lives.append(live_before([statement], lives[-1]))
        for statement in body:
            if returned := self._statement(statement, lives.pop(), stems):
                return returned
        return None

    def _statement(self, node: ast.stmt, live: Live, stems: tuple[str, ...]) -> Returned | None:
        at = self.at(node)
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(ast.Call() as call):
                self.evaluate(call, ())
            case ast.Expr():
                raise at.error("this value is not used", "assign it to a variable, or return it")
            case ast.Return(value):
                return Returned(value and self.evaluate(value, stems), node)
            case ast.Assign(targets, value):
                result = self.evaluate(value, _stems(targets[0]))
                for target in targets:
                    self._assign(target, result)
            case ast.AugAssign(ast.Name(name) as target, operator, value):
                use = Use(self.writer, self.definition.after(target), (name,), self.renaming)
                self._assign(
                    target, operators.binary(use, operator, self.evaluate(target), self.evaluate(value))
                )
            case ast.AugAssign(target):
                self._assign(target, None)
            case ast.AnnAssign(ast.Name(name) as target, annotation, ast.expr() as value):
                written, result = self.evaluate(annotation), self.evaluate(value, (name,))
                if isinstance(written, Annotation):
                    declared = type_syntax(written, self.at(annotation), self.renaming)
                    result = self.writer.declare(result, declared, name)
                self._assign(target, result)
            case ast.Assert(test, message):
                that = self.condition(self.evaluate(test), self.at(test))
                if that is not True:
                    text = self.evaluate(message) if message else ast.unparse(test)
                    apply("shape_check", Use(self.writer, at, ()), that and Symbol(that), text)
            case ast.If(test, then, otherwise):
                condition = self.condition(self.evaluate(test), self.at(test))
                if isinstance(condition, bool):
                    return self.block(then if condition else otherwise, live, stems)
                self._if(node, condition, live)
            case ast.For(orelse=[]):
                return self._for(node, live, stems)
            case ast.With([ast.withitem(ast.Call(callee, [], []), None)]) if (
                self.evaluate(callee) is forms.fused
            ):
                self._fused(node, live)
            case _:
                general = (
                    "a kernel has assignments, calls, `for`, `if`, `assert`, `return` and `with pto.fused():`"
                )
                what, hint = _REFUSED.get(type(node), ("this statement", general))
                raise at.error(f"a kernel cannot hold {what}", hint)
        return None

    def bind(self, name: str, value: Any, at: s.Location) -> None:
        """A scalar gets its variable's name, for the debugger to show."""
        is_worked_out = isinstance(value, Symbol) and isinstance(value.expression, s.Call)
        self.variables[name] = self.writer.let(value, name, at) if is_worked_out else value

    def _assign(self, target: ast.expr, value: Any) -> None:
        at = self.at(target)
        if isinstance(target, ast.Name):
            if target.id in self.outputs:
                hint = f"write pto.store(value, {target.id})"
                raise at.error(f"this would not write the segment {quote(target.id)}", hint)
            self.bind(target.id, value, at)
        elif isinstance(target, ast.Tuple | ast.List):
            items = self.sequence(value, at)
            if len(items) != len(target.elts):
                raise at.error(
                    f"{len(items)} value(s) go to {len(target.elts)} name(s)", "give one name to each"
                )
            for part, item in zip(target.elts, items, strict=True):
                self._assign(part, item)
        else:
            hint = "values do not change; write to a segment with pto.store(value, segment, at=(i, j))"
            raise at.error("only a variable can be assigned to", hint)

    def _body(self, body: Sequence[ast.stmt], live: Live) -> None:
        if returned := self.block(body, live):
            hint = "assign the result to a variable, and return that at the end"
            raise self.at(returned.node).error("`return` cannot leave a loop, an `if` or a region", hint)

    def _yield(self, names: Sequence[str], body: Sequence[ast.stmt], at: s.Location) -> list[Any]:
        """An error about a variable's type points at the last statement that assigns it."""
        pairs = []
        for name in names:
            place = next((self.at(part) for part in reversed(body) if name in assigned(part)), at)
            pairs.append(self.writer.named(self.look_up(name, place), name, place))
        self.writer.finish([name for name, _ in pairs], at)
        return [value for _, value in pairs]

    def _results(self, names: Sequence[str], values: Sequence[Any], at: s.Location) -> tuple[s.Name, ...]:
        results = tuple(self.writer.name(name, at) for name in names)
        self.variables |= dict(zip(names, map(renamed, values, results), strict=True))
        return results

    def _if(self, node: ast.If, condition: s.Expression, live: Live) -> None:
        at, before, changed = self.at(node), self.variables, assigned(*node.body, *node.orelse)
        paths = []
        for body in (node.body, node.orelse):
            self.variables = dict(before)
            with self.writer.body(at) as statements:
                self._body(body, live)
            paths.append((body, statements, self.variables))
        names = [
            name
            for name in changed
            if name in live and not any(isinstance(variables[name], Undefined) for *_, variables in paths)
        ]
        bodies, yields = [], []
        for body, statements, variables in paths:
            self.variables = variables
            with self.writer.body(at) as ending:
                yields.append(self._yield(names, body, at))
            bodies.append((*statements, *ending))
        values = [merged(a, b, quote(name), at) for name, a, b in zip(names, *yields, strict=True)]
        self.variables = before | dict.fromkeys(changed, _ONE_PATH)
        self.writer.add(s.If(self._results(names, values, at), condition, bodies[0], bodies[1], at=at))

    def _for(self, node: ast.For, live: Live, stems: tuple[str, ...]) -> Returned | None:
        between = live_between_iterations(node, live)
        if isinstance(node.iter, ast.Call):
            heading = self.evaluate(node.iter.func)
            if any(heading is one for one in (range, forms.loop, forms.parallel)):
                self._loop(node, node.iter, heading, between)
                return None
        for item in self.sequence(self.evaluate(node.iter), self.at(node.iter)):
            self._assign(node.target, item)
            if returned := self.block(node.body, between, stems):
                return returned
        return None

    def _loop(self, node: ast.For, call: ast.Call, heading: object, live: Live) -> None:
        at, stages = self.at(node), None
        for keyword in call.keywords:
            if keyword.arg != "stages" or heading is range:
                hint = "write `for i in pto.loop(start, stop, step, stages=3):`"
                raise self.at(keyword).error("this loop has no plain range", hint)
            stages = expression(self.evaluate(keyword.value), self.at(keyword.value))
        if not isinstance(node.target, ast.Name) or not 1 <= len(call.args) <= 3:
            raise at.error("this loop has no plain range", "write `for i in range(start, stop, step):`")
        bounds = [expression(self.evaluate(part), self.at(part)) for part in call.args]
        start, stop, *step = [s.Literal(0, at=at), *bounds] if len(bounds) == 1 else bounds
        variable, before = node.target.id, self.variables
        changed = [name for name in assigned(*node.body) if name != variable]
        names = [name for name in changed if name in live and not isinstance(before[name], Undefined)]
        firsts = [self.writer.named(before[name], name, at) for name in names]
        values = [value for _, value in firsts]
        index = self.writer.name(variable, self.at(node.target))
        self.variables = before | {variable: Symbol(index)}
        carried = tuple(zip(self._results(names, values, at), (name for name, _ in firsts), strict=True))
        with self.writer.body(at) as body:
            self._body(node.body, live)
            self._yield(names, node.body, at)
        self.variables = before | dict.fromkeys(changed, _IN_LOOP) | {variable: _INDEX}
        results = self._results(names, values, at)
        self.writer.add(
            s.Loop(
                results,
                index,
                start,
                stop,
                step[0] if step else None,
                carried,
                tuple(body),
                heading is forms.parallel,
                stages,
                at=at,
            )
        )

    def _fused(self, node: ast.With, live: Live) -> None:
        at = self.at(node)
        with self.writer.body(at) as body:
            self._body(node.body, live)
            names = [
                name for name in assigned(*node.body) if name in live and not is_static(self.variables[name])
            ]
            values = self._yield(names, node.body, at)
        self.writer.add(s.Fused(self._results(names, values, at), tuple(body), at=at))


def _stems(target: ast.expr) -> tuple[str, ...]:
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return tuple(part.id if isinstance(part, ast.Name) else "" for part in parts)
