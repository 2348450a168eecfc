"""What the passes share."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tilewright.isa.dtypes import Array, dtype_name
from tilewright.isa.pto.ir import Function, Op, Type, Value


class Rewriter:
    """Collects the operations that replace one. New values are named after its result."""

    def __init__(self, constants: dict[str, Array], op: Op, tag: str) -> None:
        self.constants, self.op = constants, op
        self.ops: list[Op] = []
        self._stem, self._count = f"{op.results[0].name if op.results else ''}.{tag}", 0

    def constant(self, data: Array) -> Value:
        value = self._fresh(Type(data.shape, dtype_name(data.dtype)))
        self.constants[value.name] = data
        return value

    def emit(
        self, name: str, result: Type | Value, operands: Mapping[str, Value], **attributes: Any
    ) -> Value:
        value = result if isinstance(result, Value) else self._fresh(result)
        self.ops.append(Op(name, (value,), operands, attributes, self.op.layer, at=self.op.at))
        return value

    def _fresh(self, kind: Type) -> Value:
        self._count += 1
        return Value(f"{self._stem}{self._count}", kind)


def rewrite(function: Function, tag: str, pattern: Callable[[Rewriter, Op], object]) -> Function:
    """Offers each operation to `pattern`, which replaces it by emitting others. Those are offered in turn."""
    constants, ops = dict(function.constants), []
    pending = [(op, 0) for op in reversed(function.ops)]
    while pending:
        op, depth = pending.pop()
        rewriter = Rewriter(constants, op, tag + "_" * depth)
        pattern(rewriter, op)
        if rewriter.ops:
            pending += [(new, depth + 1) for new in reversed(rewriter.ops)]
        else:
            ops.append(op)
    return replace(function, ops=tuple(ops), constants=constants)


def count_uses(function: Function) -> Counter[str]:
    """Being an output is a use."""
    operands = [value for op in function.ops for value in op.operands.values()]
    return Counter(value.name for value in (*operands, *function.outputs))
