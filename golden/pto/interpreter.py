"""Runs a verified program, an operation at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tilewright.golden.pto.call import Call, Fault, Host, Semantics
from tilewright.golden.pto.primitives.user import run_lane
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.layouts import pack, unpack
from tilewright.isa.pto.registry import gather
from tilewright.isa.pto.scalars import Atom, Scalar, evaluate
from tilewright.isa.pto.typed import Block, Checked, Op, Value
from tilewright.isa.spec.user_instructions import called

#: The most operations that one run may take.
MAX_STEPS = 5_000_000


@cache
def semantics() -> Mapping[str, Semantics]:
    return gather("tilewright.golden.pto.semantics", "SEMANTICS")


class Interpreter:
    """`inputs` are as stored in their layouts. `values` has the latest of each value, by its unique name.

    A fault raises `SourceError` at its operation.
    """

    def __init__(self, program: Checked, inputs: Sequence[Array], *, host: Host | None = None) -> None:
        self.program, self._host, self._left = program, host, MAX_STEPS
        self.counters: dict[str, int] = {}
        #: Sees each result and carried value as it gets its array.
        self.on_bind: Callable[[Value, Array], None] | None = None
        self.values = {
            port.value.name: np.zeros(port.value.type.shape, DTYPES[port.value.type.dtype])
            for port in program.outputs
            if port.value.type.kind == "segment"
        }
        for port, array in zip(program.inputs, inputs, strict=True):
            self.values[port.value.name] = unpack(port.value.type, array)

    def run(self) -> list[Array]:
        for _ in self.steps():
            pass
        return self.outputs()

    def steps(self) -> Iterator[Op]:
        """Yields each operation just before it runs; one with a body comes before those within it."""
        return self._follow(self.program.ops)

    def outputs(self) -> list[Array]:
        return [pack(port.value.type, self.values[port.value.name]) for port in self.program.outputs]

    def resolve(self, attribute: Any) -> Any:
        """With each scalar in it worked out."""
        if isinstance(attribute, tuple):
            return tuple(map(self.resolve, attribute))
        return evaluate(attribute, self._leaf) if isinstance(attribute, Scalar) else attribute

    def _leaf(self, atom: Atom) -> int:
        return self.counters[atom.name] if atom.kind == "counter" else int(self.values[atom.name][0])

    def _follow(self, ops: Sequence[Op]) -> Iterator[Op]:
        for op in ops:
            yield op
            attributes = self._prepare(op)
            if op.name == "loop":
                carried = [self.values[value.name] for value in op.operands.values()]
                self._spend(op, attributes["count"], taken=0)
                for iteration in range(attributes["count"]):
                    self.counters[attributes["counter"]] = iteration
                    self._bind(op.blocks[0].parameters, carried)
                    yield from self._follow(op.blocks[0].ops)
                    carried = self._yielded(op.blocks[0])
                self._bind(op.results, carried)
            elif op.blocks:
                block = op.blocks[not attributes.get("condition", True)]
                yield from self._follow(block.ops)
                self._bind(op.results, self._yielded(block))
            else:
                self._bind(op.results, self._compute(op, attributes))

    def _spend(self, op: Op, needed: int, *, taken: int) -> None:
        if needed > self._left:
            raise op.at.error(
                f"the run takes more than {MAX_STEPS:,} operations", "use larger tiles or shorter loops"
            )
        self._left -= taken

    def _prepare(self, op: Op) -> dict[str, Any]:
        self._spend(op, 1, taken=1)
        try:
            for limit in op.limits:
                if not limit.low <= (found := self.resolve(limit.number)) <= limit.high:
                    hint = f"with these inputs it is {found}, but must lie from {limit.low} to {limit.high}"
                    raise op.at.error(limit.problem, "check the inputs" if op.name == "shape_check" else hint)
            # A name for a scalar computes nothing, so it cannot fault.
            return (
                {} if op.name == "let" else {key: self.resolve(value) for key, value in op.attributes.items()}
            )
        except ZeroDivisionError:
            raise op.at.error(f"a scalar of {op.name} divides by zero", "check the divisor first") from None

    def _compute(self, op: Op, attributes: Mapping[str, Any]) -> Sequence[Array]:
        operands = {role: self.values[value.name] for role, value in op.operands.items()}
        if called(attributes):
            return [run_lane(attributes, operands, op.result.type.dtype)]
        try:
            with np.errstate(all="ignore"):
                computed = semantics()[op.name](Call(op, operands, attributes, self._host))
        except Fault as fault:
            raise op.at.error(f"{op.name} {fault}", fault.hint) from None
        return computed if isinstance(computed, tuple) else [computed]

    def _yielded(self, block: Block) -> list[Array]:
        return [self.values[value.name] for value in block.yields]

    def _bind(self, values: Sequence[Value], arrays: Sequence[Array]) -> None:
        for value, array in zip(values, map(np.asarray, arrays), strict=True):
            assert (array.shape, array.dtype) == (value.type.shape, DTYPES[value.type.dtype]), (
                value,
                array.shape,
                array.dtype,
            )
            self.values[value.name] = array
            if self.on_bind:
                self.on_bind(value, array)
