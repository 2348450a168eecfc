"""One operator as its lowering sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilewright.compiler.frontends.groups.graph import REALS, Graph, Operator, Tensor
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.types import HELD_AS, tensor_of
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.options import Options
from tilewright.compiler.refusals import NotExact, Unrunnable, require, supported
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import FP16_MAX
from tilewright.isa.pto.ir import Value


@dataclass(frozen=True)
class Target:
    """`dtype` is the 16-bit float type, `f16` or `bf16`."""

    machine: Machine
    options: Options
    dtype: str = "f16"


def _no_graphs(graph: Graph, values: Sequence[Value]) -> list[Value]:
    raise NotExact("it holds a graph")


@dataclass
class Node:
    """`dtype` is the 16-bit float type. A lowering sets `macs`.

    A value has at least one axis. It holds `i64` as `i32`, `bool` as `u8`, and a float as any float type.
    """

    operator: Operator
    graph: Graph
    builder: Emitter
    dtype: str
    #: Every run-time tensor so far, as it was made and then in each other order or type that was needed.
    forms: dict[str, list[Held]] = field(default_factory=dict)
    macs: int = 0
    #: Lowers a graph that the operator holds, given its own inputs.
    call: Callable[[Graph, Sequence[Value]], list[Value]] = _no_graphs

    @property
    def opset(self) -> int:
        return self.graph.opset

    @property
    def outputs(self) -> list[Tensor]:
        return [self.graph.tensors[name] for name in self.operator.outputs if name]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] != ""

    def input(self, index: int) -> Tensor:
        require(self.has(index), f"input {index} is missing")
        return self.graph.tensors[self.operator.inputs[index]]

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.operator.attributes.get(name, default)

    def constant(self, index: int, what: str) -> Array:
        data = self.input(index).data
        if data is None:
            raise NotExact(f"its {what} must be constant")
        return data

    def integers(self, index: int, what: str) -> list[int]:
        return [int(number) for number in self.constant(index, what).reshape(-1)]

    def held(self, index: int) -> Held:
        """An input as it lies."""
        tensor = self.input(index)
        if tensor.data is None:
            return self.forms[tensor.name][0]
        return Held(self.literal(tensor.data), tuple(range(tensor.rank)))

    def value(self, index: int, order: Sequence[int] | None = None, dtype: str = "") -> Value:
        """An input with its axes in `order`, by default the model's, and cast to `dtype` if that is given."""
        tensor = self.input(index)
        order = tuple(range(tensor.rank) if order is None else order)
        if tensor.data is not None:
            return self.literal(tensor.data.transpose(order), dtype, f"'{tensor.name}'")
        forms = self.forms[tensor.name]
        dtype = dtype or forms[0].value.dtype
        typed = [form for form in forms if form.value.dtype == dtype]
        if not typed:
            typed = [Held(self.cast(forms[0].value, dtype, f"'{tensor.name}'"), forms[0].order)]
            forms += typed
        source = next((form for form in typed if form.lies_as(order)), typed[0])
        value = source.arranged(self.builder, order)
        if not source.lies_as(order):
            forms.append(Held(value, order))
        return value

    def narrow(self, index: int, order: Sequence[int] | None = None) -> Value:
        """A float input as an operand of the array: in the 16-bit type."""
        return self.value(index, order, self.dtype)

    def weights(self, data: Array, what: str = "its weights") -> Value:
        """A float constant in the 16-bit type."""
        return self.literal(data, self.dtype, what)

    def literal(self, data: Array, dtype: str = "", what: str = "a constant") -> Value:
        """A constant in `dtype`, or else in the type that holds its own. Refuses what would overflow."""
        declared = tensor_of("", data).dtype
        supported(data.size, f"{what} is empty")
        supported(declared in HELD_AS or declared == "f64", f"{what} has the type {declared}")
        dtype = dtype or HELD_AS.get(declared, "f32")
        with np.errstate(over="ignore", invalid="ignore"):
            held = np.atleast_1d(data).astype(DTYPES[dtype], copy=False)
        if dtype not in REALS:
            supported(np.array_equal(held.reshape(data.shape), data), f"{what} does not fit {dtype}")
        elif dtype != declared:
            if dtype == "f16":
                check_fits_fp16(data, what)
            self.note("cast", f"{what} from {declared} to {dtype}, at compile time")
        return self.builder.constant(held)

    def cast(self, x: Value, dtype: str, what: str = "an operand") -> Value:
        """Between float types, with a note in the report, or between integer types."""
        if x.dtype == dtype:
            return x
        if (data := self.builder.data(x)) is not None and dtype in REALS:
            return self.literal(data, dtype, what)
        if dtype not in REALS:
            return self.builder.elementwise("cast", x, dtype=dtype)
        self.note("cast", f"{what} from {x.dtype} to {dtype}")
        return self.builder.elementwise("fcvt", x, dtype=dtype)

    def result_type(self) -> str:
        """The type to store a float result in: the declared one if it leaves the model, or else `dtype`."""
        return self.output.dtype if self.output.name in self.graph.outputs else self.dtype

    def note(self, kind: str, text: str) -> None:
        self.builder.note(kind, text)


def check_fits_fp16(data: Array, what: str) -> None:
    wide = data.astype(np.float64 if data.dtype.itemsize > 4 else np.float32, copy=False)
    with np.errstate(over="ignore"):
        lost = wide[np.isinf(wide.astype(np.float16)) & np.isfinite(wide)]
    if lost.size:
        raise Unrunnable(
            f"the value {lost[np.abs(lost).argmax()]:.6g} in {what} overflows fp16, "
            f"whose largest is {FP16_MAX:.0f}; use --dtype bf16"
        )
