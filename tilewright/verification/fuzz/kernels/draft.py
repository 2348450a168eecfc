"""A PTO program as it grows. The verifier's own signatures give each result its type."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.isa.pto import syntax
from tilewright.isa.pto.applying import apply, derivation
from tilewright.isa.pto.ir import INTEGERS, NUMBERS, Type, Value
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.scalars import HIGHEST, LOWEST, Atom, Scalar
from tilewright.isa.pto.scope import Scope
from tilewright.verification.fuzz.kernels.source import Source

Shape = tuple[int, ...]

_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 33)


class Draft:
    """`values` and `scalars` are those in sight. No new value is to have more than `room` elements."""

    def __init__(self, machine: Machine, seed: int) -> None:
        self.machine, self.rng, self.room = machine, random.Random(seed), 1
        self.dtypes = NUMBERS if machine.arch.floats else INTEGERS
        self.lines: list[str] = []
        self.values: list[Value] = []
        self.scalars: list[str] = []
        self.counters: list[str] = []
        self._parameters: dict[str, str] = {}
        self._data: dict[str, Array] = {}
        self._scope, self._names = Scope({}), 0

    def source(self) -> Source:
        return Source(self.machine, dict(self._parameters), tuple(self.lines), dict(self._data))

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def size(self) -> int:
        return self.rng.choice(_SIZES) * (self.rng.choice((1, 7, 30)) if self.room > 2000 else 1)

    def shape(self, rank: int) -> Shape:
        while math.prod(shape := tuple(self.size() for _ in range(rank))) > self.room:
            pass
        return shape

    def name(self, letter: str = "v") -> str:
        self._names += 1
        return f"{letter}{self._names}"

    def define(self, name: str, kind: Type) -> Value:
        value = self._scope.names[name] = Value(name, kind, name)
        self.values.append(value)
        return value

    def define_scalar(self, name: str) -> None:
        self._scope.names[name] = Scalar.of(Atom("value", LOWEST, HIGHEST, name))
        self.scalars.append(f"%{name}")

    def parameter(self, kind: Type, data: Array | None, access: str = "") -> Value:
        name = self.name("p")
        self._parameters[name] = f"{access} {kind}".strip()
        self._data |= {} if data is None else {name: data}
        return self.define(name, kind)

    def emit(
        self,
        operation: str,
        operands: Mapping[str, Value] | Sequence[Value] = (),
        attributes: Mapping[str, Any] | None = None,
        declared: object = None,
        *,
        results: int = 1,
    ) -> list[Value]:
        """Raises `SourceError` if the signature refuses it. Attributes that are None are left out."""
        names = [self.name() for _ in range(results)]
        given = operands.values() if isinstance(operands, Mapping) else operands
        roles = [f"{role}=" for role in operands] if isinstance(operands, Mapping) else [""] * len(operands)
        settings = [
            f"{key}={_written(value)}" for key, value in (attributes or {}).items() if value is not None
        ]
        parts = [
            f"{listed(names)} =" * bool(names),
            operation,
            ", ".join(f"{role}%{value.name}" for role, value in zip(roles, given, strict=True)),
            f"{{{', '.join(settings)}}}" * bool(settings),
            f": {declared}" * bool(declared),
        ]
        line = " ".join(filter(None, parts))
        (statement,) = parse(f"pto 1\nfunc @f() {{\n{line}\n}}").body
        assert isinstance(statement, syntax.Operation)
        _, types = apply(statement, self._scope, _derived, self.machine)
        # A load must not see a store that no barrier follows. Whether there was one is not tracked.
        if any(value.type.kind == "segment" for value in given) and names:
            self.lines.append(self.rng.choice(("barrier", "barrier", "barrier {scope=global}")))
        self.lines.append(line)
        return [self.define(name, kind) for name, kind in zip(names, types, strict=True)]

    def mark(self) -> tuple[int, ...]:
        return len(self.lines), len(self.values), len(self.scalars), len(self.counters)

    def take_back(self, mark: tuple[int, ...]) -> None:
        del self.lines[mark[0] :], self.values[mark[1] :], self.scalars[mark[2] :], self.counters[mark[3] :]

    @contextmanager
    def body(self, opening: str) -> Iterator[None]:
        """What is defined within it goes out of sight at its end."""
        self.lines.append(opening + " {")
        mark = self.mark()
        yield
        self.take_back((len(self.lines), *mark[1:]))


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"%{name}" for name in names)


def _derived(name: str, source: Value, at: object) -> Value:
    return Value(source.name, derivation(name, source)[1], source.written)


def _written(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_written, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
