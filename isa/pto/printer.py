"""Writes a PTO program as the one text that parses back to it."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.syntax import BINDING, IN_TYPE

_WIDTH = 110
_PREFIX = max(BINDING.values()) + 1
_NAME, _WORD = re.compile(r"[\w.]+"), re.compile(r"[^\W\d][\w.]*")


def print_module(module: s.Module) -> str:
    name, parameters = _bare(module.name, _WORD), [_parameter(each) for each in module.parameters]
    head = f"func @{name}({', '.join(parameters)}) {{"
    if len(head) > _WIDTH and parameters:
        head = "".join([f"func @{name}(\n", *(f"  {each},\n" for each in parameters), ") {"])
    return "\n".join([f"pto {s.VERSION}", head, *_body(module.body, "  "), "}", ""])


def _parameter(parameter: s.Parameter) -> str:
    label = "" if parameter.label is None else f" {_quoted(parameter.label)}"
    access = "" if parameter.access == "in" else f"{parameter.access} "
    return f"{_name(parameter.name)}{label}: {access}{_type(parameter.type)}"


def _body(statements: Sequence[s.Statement], indent: str) -> Iterator[str]:
    for statement in statements:
        results = (statement.result,) if isinstance(statement, s.Let) else statement.results
        start = indent + (f"{', '.join(map(_name, results))} = " if results else "")
        match statement:
            case s.Operation():
                yield start + _operation(statement)
                continue
            case s.Let():
                yield f"{start}let {_expression(statement.value)}"
                continue
            case s.If():
                yield f"{start}if {_expression(statement.condition)} {{"
                yield from _body(statement.then, indent + "  ")
                if statement.otherwise:
                    yield indent + "} else {"
                    yield from _body(statement.otherwise, indent + "  ")
            case _:
                yield f"{start}{_loop(statement) if isinstance(statement, s.Loop) else 'fused'} {{"
                yield from _body(statement.body, indent + "  ")
        yield indent + "}"


def _loop(loop: s.Loop) -> str:
    text = f"loop {_name(loop.index)} = {_expression(loop.start)} to {_expression(loop.stop)}"
    if loop.step is not None:
        text += f" step {_expression(loop.step)}"
    text += " parallel" * loop.parallel
    if loop.stages is not None:
        text += f" stages {_expression(loop.stages)}"
    if loop.carried:
        text += f" carry ({', '.join(f'{_name(name)} = {_name(first)}' for name, first in loop.carried)})"
    return text


def _operation(operation: s.Operation) -> str:
    parts = [operation.name]
    if operation.operands:
        parts.append(", ".join(map(_operand, operation.operands)))
    if operation.attributes:
        parts.append(f"{{{', '.join(map(_setting, operation.attributes))}}}")
    if operation.types:
        parts.append(f": {', '.join(map(_type, operation.types))}")
    return " ".join(parts)


def _operand(operand: s.Operand) -> str:
    return ("" if operand.role is None else f"{_bare(operand.role, _WORD)}=") + _name(operand.name)


def _type(kind: s.TypeSyntax) -> str:
    settings = "".join(f", {_setting(setting, IN_TYPE)}" for setting in kind.settings)
    return f"{kind.kind}<{kind.dtype}[{_expressions(kind.shape)}]{settings}>"


def _setting(setting: s.Setting, binding: int = 0) -> str:
    return f"{_bare(setting.key, _WORD)}={_expression(setting.value, binding)}"


def _expression(expression: s.Expression, binding: int = 0) -> str:
    """In brackets if it binds less tightly than `binding`."""
    match expression:
        case s.Literal(value):
            return _literal(value)
        case s.Items(items):
            return f"[{_expressions(items)}]"
        case s.Word(text):
            return text
        case s.Name():
            return _name(expression)
        case s.Call("neg", (argument,)):
            # `-3` is one literal, so the negation of 3 needs brackets.
            inner = _expression(argument, _PREFIX)
            return f"-({inner})" if inner[0] in "-0123456789" else f"-{inner}"
        case s.Call(function, (left, right)) if function in BINDING:
            tightness = BINDING[function]
            text = f"{_expression(left, tightness)} {function} {_expression(right, tightness + 1)}"
            return f"({text})" if tightness < binding else text
    return f"{expression.function}({_expressions(expression.arguments)})"


def _expressions(expressions: Iterable[s.Expression]) -> str:
    return ", ".join(map(_expression, expressions))


def _literal(value: int | float | str | bytes) -> str:
    if isinstance(value, bytes):
        return f'b64"{base64.b64encode(value).decode()}"'
    if isinstance(value, str):
        return _quoted(value)
    # `inf` is a word, and would not come back as a literal.
    return repr(float(value)).replace("inf", "1e999") if isinstance(value, float) else str(int(value))


def _name(name: s.Name) -> str:
    return "%" + _bare(name.text, _NAME)


def _bare(text: str, form: re.Pattern[str]) -> str:
    return text if form.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
