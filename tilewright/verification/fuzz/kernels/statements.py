"""Grows a random program: operations, stores and scalars, in loops, choices and fused regions."""

from collections import Counter
from contextlib import suppress

from tilewright.isa.errors import SourceError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import INTEGERS, Type, Value
from tilewright.isa.spec.user_instructions import user_instructions
from tilewright.verification.fuzz.kernels.attributes import expression, within
from tilewright.verification.fuzz.kernels.draft import Draft, listed
from tilewright.verification.fuzz.kernels.operands import any_value, new_value, store, value_like
from tilewright.verification.fuzz.kernels.operations import add_operation, operations
from tilewright.verification.fuzz.kernels.source import Source, names_in

_MOST_DEPTH = 2
_SCALAR_ROOM = 100


def random_source(machine: Machine, seed: int, statements: int) -> Source:
    """Each outermost statement is kept only if the program still verifies and runs."""
    d = Draft(machine, seed)
    grower = _Grower(d)
    while grower.made < statements:
        mark, made = d.mark(), grower.made
        with suppress(SourceError):
            if grower.statement(0) and d.source().is_valid():
                continue
        d.take_back(mark)
        grower.made = made
    return d.source()


class _Grower:
    def __init__(self, d: Draft) -> None:
        self._d, self._operations, self.made = d, operations(d.machine), 0
        self._added = sorted(user_instructions(d.machine))

    def statement(self, depth: int) -> bool:
        d = self._d
        self.made, d.room = self.made + 1, _SCALAR_ROOM
        nested = [self._loop, self._loop, self._choice] * (depth < _MOST_DEPTH)
        others = [self._scalar, self._scalar, self._store, self._store, self._hint, self._fused, *nested]
        if d.chance(0.3):
            d.rng.choice(others)(depth)
            return True
        name = d.rng.choice(self._added if self._added and d.chance(0.3) else list(self._operations))
        return add_operation(d, name, self._operations[name], may_be_large=not depth)

    def _scalar(self, depth: int) -> None:
        d = self._d
        x = any_value(d, d.rng.choice(("tensor", "tile")), dtypes=INTEGERS)
        (element,) = d.emit("element", [x], {"at": [within(d, 0, size - 1) for size in x.type.shape]})
        d.values.pop()
        d.define_scalar(element.name)

    def _store(self, depth: int) -> None:
        store(self._d, any_value(self._d, self._d.rng.choice(("tensor", "tile"))))

    def _hint(self, depth: int) -> None:
        d = self._d
        d.emit("hint", [any_value(d, "tensor")], {"align": 1 << d.rng.randrange(9)}, results=0)

    def _fused(self, depth: int) -> None:
        d, result = self._d, self._d.name()
        first = any_value(d, "tensor", dtypes=d.dtypes)
        x = other = value_like(d, first)
        with d.body(f"%{result} = fused"):
            for name in d.rng.choices(("add", "sub", "mul", "max", "min", "relu"), k=d.rng.randint(1, 3)):
                (x,) = d.emit(name, [x] if name == "relu" else [x, other])
            d.lines.append(f"yield %{x.name}")
        d.lines.append("}")
        d.define(result, x.type)

    def _loop(self, depth: int) -> None:
        """Its index stays from 0 to 3."""
        d, index = self._d, self._d.name("i")
        firsts = self._carriable()
        results, within_body = ([d.name() for _ in firsts] for _ in range(2))
        spans = ["0 to 1", "0 to 2", "0 to 3", "1 to 4 step 2", "3 to 0 step -2"]
        span = f"0 to ({expression(d)}) % 4" if d.scalars and d.chance(0.4) else d.rng.choice(spans)
        carry = ", ".join(f"%{name} = %{first.name}" for name, first in zip(within_body, firsts, strict=True))
        with d.body(f"{listed(results)} = loop %{index} = {span} carry ({carry})"):
            d.define_scalar(index)
            d.counters.append(f"%{index}")
            for name, first in zip(within_body, firsts, strict=True):
                d.define(name, first.type)
            self._block(depth, firsts)
        self._close(results, firsts)

    def _choice(self, depth: int) -> None:
        d = self._d
        if not d.scalars:
            self._scalar(depth)
        likes = self._carriable()
        results = [d.name() for _ in likes]
        for opening in (f"{listed(results)} = if ({expression(d)}) % 2", "} else"):
            with d.body(opening):
                self._block(depth, likes)
        self._close(results, likes)

    def _carriable(self) -> list[Value]:
        d = self._d
        found = [any_value(d, d.rng.choice(("tensor", "tile"))) for _ in range(d.rng.randint(1, 2))]
        return [new_value(d, Type((5,), "i16")) if v.type.kind == "segment" else v for v in found]

    def _block(self, depth: int, likes: list[Value]) -> None:
        """It yields values of those types, and stores any other that would have no effect."""
        d, start = self._d, len(self._d.values)
        for _ in range(d.rng.randint(1, 2)):
            while not self.statement(depth + 1):
                self.made -= 1
        peers = [[value for value in d.values if value.type == like.type] for like in likes]
        yields = [d.rng.choice((values[-1], d.rng.choice(values))).name for values in peers]
        uses = Counter([*names_in("\n".join(d.lines)), *yields])
        for value in d.values[start:]:
            if uses[value.name] == 1 and value.name.startswith("v") and value.type.shape:
                store(d, value)
        d.lines.append(f"yield {listed(yields)}")

    def _close(self, results: list[str], likes: list[Value]) -> None:
        self._d.lines.append("}")
        for name, like in zip(results, likes, strict=True):
            self._d.define(name, like.type)
