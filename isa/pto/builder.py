"""Builds a `Function` one operation at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.isa.binary.program import Layer
from tilewright.isa.dtypes import FLOATS, Array, dtype_name
from tilewright.isa.pto.ir import Function, Op, Type, Value, walk
from tilewright.isa.pto.syntax import NOWHERE

Evaluator = Callable[[Op, Mapping[str, Array]], Array]

# A larger result is left to run time, so that a small file cannot demand a huge constant.
_FOLD_LIMIT = 1 << 24


class Builder:
    """Gives values fresh names and tags each operation with the current `layer` and place `at`.

    With `fold`, an operation on constants alone becomes a constant.
    """

    def __init__(self, *, fold: Evaluator | None = None, prefix: str = "") -> None:
        self.layer, self._prefix = 0, prefix
        self.at, self.on_tiles = NOWHERE, False
        self.ops: list[Op] = []
        self._fold = fold
        self._inputs: list[Value] = []
        self.constants: dict[str, Array] = {}
        self._named = 0

    def fresh(self, hint: str, shape: Sequence[int], dtype: str) -> Value:
        self._named += 1
        return Value(f"{self._prefix}{hint}_{self._named}", Type(tuple(int(size) for size in shape), dtype))

    def input(self, shape: Sequence[int], dtype: str) -> Value:
        self._inputs.append(self.fresh("input", shape, dtype))
        return self._inputs[-1]

    def constant(self, data: Array, hint: str = "constant") -> Value:
        value = self.fresh(hint, data.shape, dtype_name(data.dtype))
        self.constants[value.name] = np.asarray(data, order="C")
        return value

    def data(self, value: Value) -> Array | None:
        """The elements of a constant, or None for any other value."""
        return self.constants.get(value.name)

    def op(
        self,
        name: str,
        results: Sequence[Value],
        operands: Mapping[str, Value],
        attributes: Mapping[str, Any],
    ) -> Op:
        return Op(
            name, tuple(results), dict(operands), attributes, self.layer, at=self.at, on_tiles=self.on_tiles
        )

    def emit(
        self, name: str, shape: Sequence[int], dtype: str, operands: Mapping[str, Value], **attributes: Any
    ) -> Value:
        return self.emit_with(name, shape, dtype, operands, attributes)

    def emit_with(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str,
        operands: Mapping[str, Value],
        attributes: Mapping[str, Any],
    ) -> Value:
        """For attributes whose names a user chose."""
        op = self.op(name, [self.fresh(name, shape, dtype)], operands, attributes)
        known = {role: self.constants[v.name] for role, v in operands.items() if v.name in self.constants}
        if (
            self._fold
            and "sums" not in operands
            and len(known) == len(operands)
            and op.result.type.elements <= _FOLD_LIMIT
        ):
            return self.constant(self._fold(op, known))
        self.ops.append(op)
        return op.result

    def elementwise(
        self, name: str, a: Value, b: Value | float | None = None, dtype: str | None = None, **attributes: Any
    ) -> Value:
        """An element-wise operation. A number for `b` becomes the attribute `scalar`."""
        operands, shape = {"a": a}, a.shape
        if isinstance(b, Value):
            operands["b"], shape = b, np.broadcast_shapes(a.shape, b.shape)
        elif b is not None:
            attributes["scalar"] = float(b) if a.dtype in FLOATS else int(b)
        return self.emit(name, shape, dtype or a.dtype, operands, **attributes)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return x if x.shape == tuple(shape) else self.emit("reshape", shape, x.dtype, {"x": x})

    def host(
        self, kind: str, inputs: Sequence[Value], results: Sequence[Type], **attributes: Any
    ) -> tuple[Value, ...]:
        values = tuple(self.fresh("host", result.shape, result.dtype) for result in results)
        operands = {f"x{index}": value for index, value in enumerate(inputs)}
        self.ops.append(self.op("host", values, operands, {"kind": kind, **attributes}))
        return values

    def finish(
        self,
        outputs: Sequence[Value],
        *,
        layers: Sequence[Layer] = (),
        input_labels: Sequence[str] = (),
        output_labels: Sequence[str] = (),
    ) -> Function:
        """The function so far, without the constants that nothing reads."""
        used = {value.name for op in walk(self.ops) for value in op.operands.values()}
        used.update(value.name for value in outputs)
        return Function(
            tuple(self._inputs),
            tuple(outputs),
            tuple(self.ops),
            {name: data for name, data in self.constants.items() if name in used},
            tuple(layers),
            tuple(input_labels),
            tuple(output_labels),
        )
