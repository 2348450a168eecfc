"""A graph of ONNX's operators as plain frozen data, with every shape static and every constant known."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tilewright.isa.dtypes import Array

REALS = ("f16", "bf16", "f32", "f64")


@dataclass(frozen=True, eq=False)
class Tensor:
    """`dtype` is the declared type: a PTO name such as `f32`, `i64` or `bool`, or else ONNX's own."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    data: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Operator:
    """`op` is `Conv`, or has its domain in front: `com.microsoft.QGemm`, and `tw.` for a rewrite's own.

    An absent input or output is "". `attributes` has only what the file gives, as numbers, strings,
    tuples and arrays. `parts` are the operators that a rewrite made this one of; they are lowered in its
    place if the accelerator cannot run it.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    parts: tuple["Operator", ...] = ()

    @property
    def label(self) -> str:
        return self.name or next(filter(None, self.outputs), self.op)

    def __str__(self) -> str:
        return f"layer '{self.label}' ({self.op})"


@dataclass(frozen=True, eq=False)
class Graph:
    """`operators` are in the order of execution. `opset` is that of the standard domain."""

    tensors: Mapping[str, Tensor]
    operators: tuple[Operator, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    opset: int

    def constant(self, name: str) -> Array | None:
        return self.tensors[name].data if name else None

    def producer(self, name: str) -> Operator | None:
        return self._producers.get(name)

    def users(self, name: str) -> Sequence[Operator]:
        return self._users.get(name, ())

    def only_user(self, name: str) -> Operator | None:
        """The one operator that reads the tensor, unless it is also an output of the graph."""
        users = self.users(name)
        return users[0] if len(users) == 1 and name not in self.outputs else None

    def fresh_name(self, hint: str) -> str:
        while hint in self.tensors:
            hint += "'"
        return hint

    def replaced(
        self, old: Iterable[Operator], new: Iterable[Operator], tensors: Iterable[Tensor] = ()
    ) -> "Graph":
        """`new` stands where the last of `old` stood, and `tensors` are added or redefined.

        One of `old` stays for as long as something reads a result of it that `new` does not give.
        """
        replaced, added = set(old), tuple(new)
        last = max(at for at, operator in enumerate(self.operators) if operator in replaced)
        known = {**self.tensors, **{tensor.name: tensor for tensor in tensors}}
        given = {name for operator in added for name in operator.outputs if name}
        kept = [op for op in self.operators[: last + 1] if given.isdisjoint(op.outputs)]
        return replace(self, tensors=known, operators=(*kept, *added, *self.operators[last + 1 :])).pruned()

    def fused(self, old: Iterable[Operator], new: Operator, tensors: Iterable[Tensor] = ()) -> "Graph":
        """As `replaced`, by one operator that remembers its `parts`."""
        chosen = set(old)
        parts = tuple(operator for operator in self.operators if operator in chosen)
        return self.replaced(parts, [replace(new, parts=parts, name=new.name or parts[0].name)], tensors)

    def pruned(self) -> "Graph":
        """Without the operators that no output depends on, and with each after those that it reads."""
        ordered: dict[Operator, None] = {}
        needed, live = set(self.outputs), []
        pending = list(self.outputs)
        while pending:
            name = pending.pop()
            if (producer := self.producer(name)) and self.constant(name) is None:
                live.append(producer)
                pending += [source for source in producer.inputs if source and source not in needed]
                needed.update(producer.inputs)
        alive = set(live)
        stack = [operator for operator in reversed(self.operators) if operator in alive]
        while stack:
            earlier = [op for op in map(self.producer, stack[-1].inputs) if op in alive and op not in ordered]
            if earlier:
                stack += filter(None, earlier)
            else:
                ordered[stack.pop()] = None
        return replace(self, operators=tuple(ordered))

    @cached_property
    def _producers(self) -> dict[str, Operator]:
        return {name: operator for operator in self.operators for name in operator.outputs if name}

    @cached_property
    def _users(self) -> dict[str, list[Operator]]:
        users: dict[str, list[Operator]] = {}
        for operator in self.operators:
            for name in dict.fromkeys(filter(None, operator.inputs)):
                users.setdefault(name, []).append(operator)
        return users
