"""Collects statements, with names that are unique and the barriers that the verifier demands."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from tilewright.compiler.export.expressions import expression, type_syntax
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.signature import Signature, signatures

Body = tuple[s.Statement, ...]


class Writer:
    """`dtypes` has the element type of each value, as the text declares it."""

    def __init__(self) -> None:
        self.dtypes: dict[str, str] = {}
        self._names: dict[str, s.Name] = {}
        self._uses: dict[str, int] = {}
        self._bodies: list[list[s.Statement]] = [[]]
        self._closers: list[Callable[[Body], s.Statement]] = []
        #: The segments that were written since the last barrier.
        self._written: set[str] = set()

    @property
    def depth(self) -> int:
        return len(self._closers)

    def define(self, name: str, stem: str = "") -> s.Name:
        """From here on, `name` means this; each kernel numbers its tiles anew."""
        stem = stem or re.sub(r"\W", "_", name)
        uses = self._uses[stem] = self._uses.get(stem, 0) + 1
        self._names[name] = s.Name(stem if uses == 1 else f"{stem}.{uses}")
        return self._names[name]

    def name(self, name: str) -> s.Name:
        return self._names[name]

    def operation(
        self,
        name: str,
        results: Sequence[Value] = (),
        operands: Mapping[str, Value] | None = None,
        attributes: Mapping[str, Any] | None = None,
        signature: Signature | None = None,
    ) -> None:
        """Roles and attributes that go without saying are left out."""
        signature, operands = signature or signatures()[name], operands or {}
        if any(value.name in self._written for role, value in operands.items() if role != "into"):
            self.barrier()
        if "into" in operands:
            self._written.add(operands["into"].name)
        required = len(list(takewhile(lambda role: role[-1] != "?" or role == "b?", signature.operands)))
        unnamed = len(operands) if signature.operands == ("x*",) else required
        written = tuple(
            s.Operand(self._names[value.name], role if position >= unnamed else None)
            for position, (role, value) in enumerate(operands.items())
        )
        settings = []
        for key, value in (attributes or {}).items():
            rule = signature.attributes.get(key)
            if not rule or value != rule.default:
                is_word = rule and rule.kind == "word"
                settings.append(s.Setting(key, s.Word(value) if is_word else expression(value)))
        names = tuple(self.define(value.name, "t" * (value.type.kind == "tile")) for value in results)
        types = tuple(
            type_syntax("segment" if name == "segment" else value.type.kind, value.dtype, value.shape)
            for value in results
        )
        self.dtypes |= {value.name: value.dtype for value in results}
        self.add(s.Operation(name, names, written, tuple(settings), types))

    def element(self, value: Value) -> s.Name:
        """The only element of a tensor or a tile, as a scalar."""
        if value.name in self._written:
            self.barrier()
        name = self.define("", "n")
        self.add(s.Operation("element", (name,), (s.Operand(self._names[value.name]),)))
        return name

    def barrier(self, scope: str = "local") -> None:
        if self._written or scope != "local":
            self._written.clear()
            self.operation("barrier", attributes={"scope": scope})

    def add(self, statement: s.Statement) -> None:
        self._bodies[-1].append(statement)

    def open(self, closer: Callable[[Body], s.Statement]) -> None:
        """Starts a body, for `closer` to make a statement of. No store is pending where paths part."""
        self.barrier()
        self._bodies.append([])
        self._closers.append(closer)

    def close(self) -> s.Statement:
        self.barrier()
        return self._closers.pop()(tuple(self._bodies.pop()))

    def finish(self) -> Body:
        (body,) = self._bodies
        return tuple(body)
