"""Collects the PTO statements of a kernel, and gives each value a name of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.parser import MAX_NESTING
from tilewright.pto.annotations import Symbol
from tilewright.pto.values import Data, describe, dtype_of, expression

MAX_STATEMENTS = 100_000


class Writer:
    def __init__(self) -> None:
        self.statements: list[s.Statement] = []
        self._uses: Counter[str] = Counter()
        self._count = self._nesting = 0

    def name(self, stem: str, at: s.Location) -> s.Name:
        """No Python name has a dot, so these cannot meet."""
        repeat = self._uses[stem]
        self._uses[stem] += 1
        return s.Name(f"{stem}.{repeat}" if repeat else stem, at=at)

    def add(self, statement: s.Statement) -> None:
        self._count += 1
        if self._count > MAX_STATEMENTS:
            hint = "loop over a `range`, which is not unrolled"
            raise statement.at.error(f"this kernel has more than {MAX_STATEMENTS:,} statements", hint)
        self.statements.append(statement)

    @contextmanager
    def body(self, at: s.Location) -> Iterator[list[s.Statement]]:
        if self._nesting == MAX_NESTING:
            raise at.error(
                f"bodies nest more than {MAX_NESTING} deep", "flatten some; each `elif` is a level"
            )
        outer, self.statements = self.statements, []
        self._nesting += 1
        try:
            yield self.statements
        finally:
            self.statements = outer
            self._nesting -= 1

    def let(self, value: Any, stem: str, at: s.Location) -> Symbol:
        name = self.name(stem, at)
        self.add(s.Let(name, expression(value, at), at=at))
        return Symbol(name)

    def constant(self, array: Array, kind: str, stem: str, at: s.Location) -> Data:
        dtype = "pred" if array.dtype == bool else dtype_of(array.dtype.newbyteorder("="), at)
        if dtype == "i64":
            raise at.error("this array is int64, which PTO cannot compute with", "use .astype(np.int32)")
        declared = s.TypeSyntax(kind, dtype, tuple(s.Literal(size, at=at) for size in array.shape), at=at)
        data = s.Setting("data", s.Literal(array.astype(DTYPES[dtype]).tobytes(), at=at), at=at)
        name = self.name(stem, at)
        self.add(s.Operation("constant", (name,), attributes=(data,), types=(declared,), at=at))
        return Data(name, kind, declared)

    def named(self, value: Any, stem: str, at: s.Location) -> tuple[s.Name, Data | Symbol]:
        """A value as one that can be carried, yielded or returned."""
        if isinstance(value, np.ndarray):
            value = self.constant(value, "tensor", stem, at)
        if isinstance(value, Data):
            return replace(value.name, at=at), value
        if not isinstance(value, Symbol | int | np.integer):
            raise at.error(
                f"'{stem}' is {describe(value)}, which cannot exist when the kernel runs",
                "only tensors, tiles and whole numbers are returned, or differ between iterations and paths",
            )
        if not isinstance(value, Symbol) or not isinstance(value.expression, s.Name):
            value = self.let(value, stem, at)
        assert isinstance(value.expression, s.Name)
        return replace(value.expression, at=at), value

    def finish(self, names: Sequence[s.Name], at: s.Location) -> None:
        """Ends a body."""
        if names:
            self.add(s.Operation("yield", operands=tuple(s.Operand(n, at=n.at) for n in names), at=at))

    def declare(self, value: Any, declared: s.TypeSyntax, stem: str) -> Data:
        """Has the verifier check a value's type: on the operation that just made it, or else on a copy."""
        at = declared.at
        if isinstance(value, np.ndarray):
            value = self.constant(value, "tile" if declared.kind == "tile" else "tensor", stem, at)
        if not isinstance(value, Data):
            raise at.error(f"this is {describe(value)}, not a {declared.kind}", "remove the annotation")
        last = self.statements[-1] if self.statements else None
        if isinstance(last, s.Operation) and last.results == (value.name,) and not last.types:
            self.statements[-1] = replace(last, types=(declared,))
            return Data(value.name, declared.kind, declared)
        name, copy = self.name(stem, at), "TMOV" if value.kind == "tile" else "copy"
        self.add(s.Operation(copy, (name,), (s.Operand(value.name, at=at),), types=(declared,), at=at))
        return Data(name, declared.kind, declared)


def renamed(value: Data | Symbol, name: s.Name) -> Data | Symbol:
    """Another value of the same type."""
    return replace(value, name=name) if isinstance(value, Data) else Symbol(name)
