"""Builds primitives with loops, choices, run-time scalars and tensors that change."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.compiler.library import integers
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.compiler.notes import Note
from tilewright.compiler.options import Options
from tilewright.golden.pto.primitives import evaluate
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import Machine
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Moving, Op, Value, dense_strides
from tilewright.isa.pto.scalars import HIGHEST, LOWEST, Atom, Number, Scalar, bounds, combine, wrap
from tilewright.isa.pto.syntax import NOWHERE

NO_FLOATS = "the machine has no floats; g2f has"


class NeedsHost(Exception):
    """The machine cannot run the operation at hand. The message says why."""


def machine_type(dtype: str) -> str:
    return "u8" if dtype in ("raw", "pred") else dtype


class Emitter(Builder):
    """A `Number` is as in `isa/pto/scalars.py`; `scalars` gives the tensor behind each of its values."""

    def __init__(self, machine: Machine, options: Options) -> None:
        super().__init__(fold=evaluate)
        self.machine, self.options, self.depth = machine, options, 0
        self.scalars: dict[str, Value] = {}
        self.notes: dict[Note, None] = {}
        #: The name of the source operation at hand.
        self.subject = ""
        self._variables: set[str] = set()
        self._computed: list[dict[Atom, Value]] = [{}]

    def note(self, kind: Any, text: str) -> None:
        self.notes[Note(kind, (self.at or NOWHERE).line, self.subject, text)] = None

    def need_floats(self) -> None:
        if not self.machine.arch.floats:
            raise NeedsHost(NO_FLOATS)

    def variable(
        self, shape: Sequence[int], dtype: str, fill: Number | None = None, *, over: Value | None = None
    ) -> Value:
        """A tensor for `write` to change. It starts as `fill`, in bits, or lies over an input."""
        value = self.fresh("variable", shape, dtype)
        operands, attributes = self._moving(fill) if isinstance(fill, Scalar) else ({}, {})
        if isinstance(fill, int):
            attributes = {"fill": wrap(fill)}
        self._variables.add(value.name)
        self._append("variable", operands | ({"over": over} if over else {}), attributes, value)
        return value

    def full(self, shape: Sequence[int], dtype: str, fill: Number) -> Value:
        value = self.variable(shape, dtype, fill)
        self._variables.remove(value.name)
        return value

    def read(
        self,
        source: Value,
        shape: Sequence[int],
        offset: Number = 0,
        strides: Sequence[int] | None = None,
        dtype: str = "",
    ) -> Value:
        """Elements `offset + index . strides` of `source`, seen as `dtype`. The caller checks the offset."""
        shape, dtype = tuple(shape), dtype or source.dtype
        strides = dense_strides(shape) if strides is None else tuple(strides)
        if isinstance(offset, int) and source.name not in self._variables and dtype == source.dtype:
            steps = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
            dense = [
                (size, stride) for size, stride in zip(shape, dense_strides(shape), strict=True) if size > 1
            ]
            if steps == dense and math.prod(shape) == source.type.elements:
                return self.reshape(source, shape)
            offset = self._place(source, shape, offset, strides, dtype)[1]["offset"]
            return self.emit("view", shape, dtype, {"x": source}, offset=offset, strides=strides)
        operands, attributes = self._place(source, shape, offset, strides, dtype)
        result = self.fresh("read", shape, dtype)
        self._append("read", {"x": source, **operands}, attributes, result)
        return result

    def write(self, x: Value, into: Value, offset: Number = 0, strides: Sequence[int] | None = None) -> None:
        assert into.name in self._variables
        strides = dense_strides(x.shape) if strides is None else tuple(strides)
        operands, attributes = self._place(into, x.shape, offset, strides, x.dtype)
        self._append("write", {"x": x, "into": into, **operands}, attributes)

    def copy(self, x: Value) -> Value:
        """A new variable with the elements of `x`."""
        copied = self.variable(x.shape, x.dtype)
        self.write(x, copied)
        return copied

    def settle(self, variable: Value) -> Value:
        """Says that no more will be written, so that it can be used like any other value."""
        self._variables.discard(variable.name)
        return variable

    @contextmanager
    def loop(self, count: Number, counter: str = "") -> Iterator[Number]:
        """Its body runs `count` times, which must not be negative, and gets the counter."""
        counter = counter or self.fresh("counter", (), "i32").name
        operands, attributes = self._moving(count)
        self._append("loop", operands, attributes | {"counter": counter})
        with self._body():
            yield Scalar.of(Atom("counter", 0, max(bounds(count)[1] - 1, 0), counter))
        self._append("end_loop", {}, {})

    @contextmanager
    def when(self, condition: Number) -> Iterator[None]:
        self._append("if", *self._moving(condition))
        with self._body():
            yield
        self._append("end_if", {}, {})

    def otherwise(self) -> None:
        """Within `when`, starts the other path."""
        self._append("else", {}, {})
        self._computed[-1] = {}

    def count_macs(self, macs: int) -> None:
        """Each run of the block that has just ended adds these to its layer's."""
        if macs:
            self.ops[-1] = replace(self.ops[-1], attributes={"macs": macs})

    def take_back(self, count: int, depth: int) -> None:
        """Keeps only the first `count` operations, which ended at that depth."""
        del self.ops[count:]
        self.depth, self._computed = depth, [{} for _ in range(depth + 1)]

    def fence(self) -> None:
        self._append("fence", {}, {})

    def check(self, number: Number, low: int, high: int, problem: str) -> None:
        """Ends the run in the fault `check_failed` unless the number lies in the range."""
        least, most = bounds(number)
        if least < low or most > high:
            at = self.at or NOWHERE
            operands, attributes = self._moving(number)
            low, high = (max(low, LOWEST), min(high, HIGHEST)) if low <= high else (1, 0)
            message = str(at.error(problem, "`run --on pto` shows the values"))
            self._append("check", operands, attributes | {"low": low, "high": high, "message": message})

    def check_none(self, flags: Value, problem: str) -> None:
        """The same, unless every element of the unsigned `flags` is 0."""
        worst = reduce(self, "pool_max", self.reshape(flags, (flags.type.elements,)), [0])
        self.check(self.as_scalar(worst), 0, 0, f"{self.subject} {problem}")

    def as_scalar(self, x: Value) -> Number:
        """The only element of an integer tensor that will not change while the scalar is in use."""
        value = self.reshape(integers.cast(self, x, "i32"), (1,))
        if (known := self.data(value)) is not None:
            return int(known[0])
        self.scalars[value.name] = value
        return Scalar.of(Atom("value", LOWEST, HIGHEST, value.name))

    def as_tensor(self, number: Number) -> Value:
        """An int32 tensor of one element."""
        if not isinstance(number, Scalar):
            return self.constant(np.array([wrap(number)], np.int32))
        operands, attributes = self._moving(number)
        if attributes["moving"].steps:
            return self.full((1,), "i32", number)
        return self.elementwise("add", operands["at"], number.constant) if number.constant else operands["at"]

    @contextmanager
    def _body(self) -> Iterator[None]:
        self.depth += 1
        self._computed.append({})
        yield
        self._computed.pop()
        self.depth -= 1

    def _append(
        self, name: str, operands: Mapping[str, Value], attributes: Mapping[str, Any], *results: Value
    ) -> None:
        self.ops.append(Op(name, results, operands, attributes, self.layer, at=self.at))

    def _place(
        self, memory: Value, shape: Sequence[int], offset: Number, strides: Sequence[int], dtype: str
    ) -> tuple[dict[str, Value], dict[str, Any]]:
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        first = -sum(min(reach, 0) for reach in reaches)
        last = memory.type.bytes // item_bytes(dtype) - 1 - sum(max(reach, 0) for reach in reaches)
        if first > last:
            raise (self.at or NOWHERE).error(f"{self.subject} is larger than its memory", "shrink the tile")
        if isinstance(offset, int):
            # An offset beyond these follows a check that always fails.
            return {}, {"offset": min(max(offset, first), last), "strides": tuple(strides)}
        operands, attributes = self._moving(combine("-", offset, first))
        return operands, attributes | {"offset": first, "strides": tuple(strides)}

    def _moving(self, number: Number) -> tuple[dict[str, Value], dict[str, Any]]:
        """Counters stay with the sequencer, and all else is worked out on the vector unit."""
        if not isinstance(number, Scalar):
            return {}, {"moving": Moving(wrap(number))}
        steps = tuple((atom.name, factor) for atom, factor in number.terms if atom.kind == "counter")
        total = None
        for atom, factor in (term for term in number.terms if term[0].kind != "counter"):
            part = self._atom(atom) if factor == 1 else self.elementwise("mul", self._atom(atom), factor)
            total = part if total is None else self.elementwise("add", total, part)
        return {"at": total} if total else {}, {"moving": Moving(number.constant, steps)}

    def _atom(self, atom: Atom) -> Value:
        if atom.kind == "value":
            return self.scalars[atom.name]
        for computed in self._computed:
            if atom in computed:
                return computed[atom]
        a, b = map(self.as_tensor, atom.arguments)
        divisor = atom.arguments[1]
        if atom.kind == "<":
            result = integers.compare(self, "lt", a, b, "i32")
        elif atom.kind not in "/%":
            result = self.elementwise("mul" if atom.kind == "*" else atom.kind, a, b)
        elif isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1:
            shift = divisor.bit_length() - 1
            result = (
                self.elementwise("shr", a, shift)
                if atom.kind == "/"
                else self.elementwise("and", a, divisor - 1)
            )
        else:
            self.check_none(integers.compare(self, "eq", b, 0), "has a scalar that divides by zero")
            result = integers.divide(self, a, b, floor=True)[atom.kind == "%"]
        self._computed[-1][atom] = result
        return result
