"""A PTO program on the interpreter."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.debugger.history import History
from tilewright.debugger.pto_outline import Outline
from tilewright.debugger.pto_writes import bytes_to_be_written
from tilewright.debugger.target import (
    CONTEXT,
    Definition,
    Event,
    Place,
    Target,
    UsageError,
    Variable,
    Write,
    unknown,
    whole_number,
)
from tilewright.debugger.views import as_bytes
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import SCALAR, Op, Type, Value
from tilewright.isa.pto.syntax import Location
from tilewright.runtime.tensors import labels
from tilewright.sources.pto_program import Variant

_NUMBER = Type((), "i32")
_MAX_LINE = 200


class PtoTarget(Target):
    """No name hides another, so the latest value of a written name is the one in sight."""

    def __init__(self, variant: Variant, inputs: Sequence[Array]) -> None:
        self._variant, program = variant, variant.checked
        self._interpreter = variant.interpreter([array.copy() for array in inputs])
        self._interpreter.on_bind = self._bound
        self._outline, self._history = Outline(variant.module, program), History()
        self._steps = self._interpreter.steps()
        self._lines: dict[int, list[str]] = {}
        self._results: list[Definition] = []
        self._latest: dict[str, Variable] = {}
        edges = zip(
            (*program.output_labels, *program.input_labels), (*program.outputs, *program.inputs), strict=True
        )
        self._labels = {label: value.written for label, value in edges}
        for value in (*program.inputs, *program.outputs):
            if (
                array := self._interpreter.values.get(value.name)
            ) is not None and value.written not in self._latest:
                self._latest[value.written] = _variable(value, array)
                self._history.add(value.written, {}, array)
        self._op: Op | None = None
        self._move_on()

    def advance(self) -> None:
        op, place, self._results = self._op, self.place, []
        assert op is not None and place is not None
        if watched := self.observer is not None and "into" in op.operands:
            segment = self._latest[op.operands["into"].written]
            addresses = bytes_to_be_written(self._interpreter, op)
            old = as_bytes(segment.array)[addresses]
        self._move_on()
        if self.observer and not (self.fault and self._op is op):
            writes = (
                [Write(segment.memory, addresses, old, as_bytes(segment.array)[addresses])] if watched else []
            )
            self.observer(Event(place, tuple(self._results), tuple(writes)))

    def _move_on(self) -> None:
        try:
            while True:
                if self._op and self._op.name == "let":
                    self._name_scalar(self._op)
                self._op = next(self._steps, None)
                if self._op not in self._outline.silent:
                    break
        except InputError as error:
            self.fault = str(error)
        self.place = self._place(self._op) if self._op else None

    def _name_scalar(self, op: Op) -> None:
        name, around = op.attributes["name"], self._outline.around[op]
        try:
            variable = _scalar(f"%{name}", self._interpreter.resolve(op.attributes["value"]))
        except ZeroDivisionError:
            # Only a use of the scalar faults.
            variable = replace(_blank(name, _NUMBER), origin=f"line {op.at.line} divides by zero")
            self._latest[name] = variable
            return
        is_index = bool(around) and around[-1].name == "loop" and around[-1].blocks[0].ops[0] is op
        self._define(name, variable, op, around, keep=not is_index)

    def _bound(self, value: Value, array: Array) -> None:
        if home := self._outline.homes.get(value.name):
            self._define(value.written, _variable(value, array), *home)

    def _define(self, name: str, new: Variable, op: Op, around: Sequence[Op], *, keep: bool = True) -> None:
        indices = self._indices(around)
        if keep:
            self._history.add(self._outline.label(name, op), indices, new.array)
            new = replace(new, origin=Place(op.name, "", line=op.at.line, indices=indices).position)
        self._results.append(Definition(new, self._latest.pop(name, None)))
        self._latest[name] = new

    def _indices(self, around: Sequence[Op]) -> dict[str, int]:
        lets = [op.blocks[0].ops[0].attributes for op in around if op.name == "loop"]
        return {let["name"]: self._interpreter.resolve(let["value"]) for let in lets}

    def _place(self, op: Op) -> Place:
        around, line = self._outline.around[op], op.at.line
        text = _cut(self._source_lines(op.at)[line - 1].strip())
        return Place(op.name, text, len(around), line, self._indices(around))

    def _source_lines(self, at: Location) -> list[str]:
        if id(at.source) not in self._lines:
            self._lines[id(at.source)] = at.source.text.removesuffix("\n").split("\n")
        return self._lines[id(at.source)]

    def condition(self, words: str) -> tuple[str, Callable[[Place], bool]]:
        ops = [op for op in self._outline.around if op not in self._outline.silent]
        first, *rest = words.split(maxsplit=1)
        if rest and first.lower() in ("pc", "layer"):
            raise UsageError(f"PTO has no {first.lower()} to stop at", "give a line, or use --level machine")
        if first.lower() == "line" or not first[0].isalpha():
            line = whole_number("".join(rest) if first.lower() == "line" else words, "a line")
            if line not in (lines := {op.at.line for op in ops}):
                nearest = min(lines, key=lambda other: (abs(other - line), -other), default=None)
                hint = f"the nearest is on line {nearest}" if nearest else "the program has none"
                raise UsageError(f"no operation runs on line {line}", hint)
            return f"line {line}", lambda place: place.line == line
        names = {op.name.lower(): op.name for op in ops}
        if (name := names.get(words.lower())) is None:
            raise unknown("operation in this program named", words, names.values())
        return name, lambda place: place.name == name

    def find(self, name: str) -> Variable:
        bare, dims, outline = name.removeprefix("%"), self._variant.checked.dims, self._outline
        if name in dims:
            return _scalar(name, dims[name])
        if bare not in self._latest and bare not in outline.declared and bare not in outline.aliases:
            bare = self._labels.get(bare, bare)
        if bare in self._latest:
            return self._latest[bare]
        if bare in outline.declared:
            value = outline.declared[bare]
            return _blank(bare, _NUMBER if value is None or value.type is SCALAR else value.type)
        if bare not in outline.aliases:
            raise unknown("name", name, [*dims, *(f"%{known}" for known in self._latest | outline.declared)])
        meant, pending = set(), [bare]
        while pending:
            meant.add(alias := pending.pop())
            if alias not in outline.declared:
                pending += set(outline.aliases.get(alias, ())) - meant
        candidates = [known for known in (*reversed(self._latest), *outline.declared) if known in meant]
        return self.find(f"%{candidates[0]}") if candidates else _blank(bare, _NUMBER)

    def names(self) -> list[str]:
        return [*self._variant.checked.dims, *(f"%{name}" for name in self._latest)]

    def operands(self) -> tuple[dict[str, Any], dict[str, Variable]]:
        assert self._op is not None
        attributes = {}
        for key, value in self._op.attributes.items():
            if value is not None and key != "counter" and not isinstance(value, np.ndarray | bytes):
                with suppress(ZeroDivisionError):
                    attributes[key] = self._interpreter.resolve(value)
        values = self._interpreter.values
        return attributes, {role: _variable(v, values[v.name]) for role, v in self._op.operands.items()}

    def frames(self) -> list[str]:
        module = self._variant.module
        around = self._outline.around[self._op] if self._op else ()
        return [f"@{module.name} in {module.at.source.path}", *(str(self._place(op)) for op in around)]

    def listing(self, around: int | None) -> list[str]:
        at = self._op.at if self._op else self._variant.module.at
        lines, here = self._source_lines(at), self.place and self.place.line
        middle = (here or len(lines)) if around is None else around
        if not 1 <= middle <= len(lines):
            raise UsageError(f"there is no line {middle}", f"{at.source.path} has {len(lines):,} lines")
        numbers = range(max(middle - CONTEXT, 1), min(middle + CONTEXT, len(lines)) + 1)
        return [f"{'->' if n == here else '  '} {n:4}  {_cut(lines[n - 1])}".rstrip() for n in numbers]

    def intermediates(self) -> tuple[dict[str, Array], int]:
        return self._history.arrays(), self._history.dropped

    def outputs(self) -> dict[str, Array]:
        return dict(zip(labels(self._variant.outputs), self._interpreter.outputs(), strict=True))


def _variable(value: Value, array: Array) -> Variable:
    name = f"%{value.written}"
    if value.type is SCALAR:
        return _scalar(name, int(array[0]))
    return Variable(name, value.type, array, name)


def _scalar(name: str, number: int) -> Variable:
    dtype = "i32" if -(1 << 31) <= number < 1 << 31 else "i64"
    return Variable(name, replace(_NUMBER, dtype=dtype), np.array(number, DTYPES[dtype]), name)


def _blank(name: str, kind: Type) -> Variable:
    array, known = (np.broadcast_to(np.zeros((), dtype), kind.shape) for dtype in (DTYPES[kind.dtype], bool))
    return Variable(f"%{name}", kind, array, f"%{name}", known=known, origin="not yet computed")


def _cut(line: str) -> str:
    return line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]}..."
