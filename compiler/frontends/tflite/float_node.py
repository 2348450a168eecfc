"""One operator of a float model as its lowering sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.compiler.frontends.tflite.node import ACTIVATION_RANGES, Node
from tilewright.compiler.library.floats.elementwise import cast
from tilewright.compiler.refusals import Unrunnable, supported
from tilewright.isa.dtypes import DTYPES, FLOATS, Array
from tilewright.isa.pto.ir import Value


@dataclass(kw_only=True)
class FloatNode(Node):
    """A float tensor's value may have any float type.

    `dtype` is the 16-bit type of matrix operands, and `result` the type in which to keep a float result.
    """

    dtype: str
    result: str

    def real(self, index: int) -> Value:
        """A float input as it is held."""
        declared = self.input(index).dtype
        supported(declared in FLOATS, f"the accelerator has no form of it for {declared} with floats")
        return self.value(index)

    def narrow(self, index: int) -> Value:
        return self.cast(self.real(index), self.dtype, f"'{self.input(index).name}'")

    def cast(self, x: Value, dtype: str, what: str) -> Value:
        """Between float types, with a note in the report."""
        if x.dtype == dtype:
            return x
        data = self.builder.data(x)
        self.builder.note(
            "cast", f"{what} from {x.dtype} to {dtype}" + ", at compile time" * (data is not None)
        )
        return (
            cast(self.builder, x, dtype)
            if data is None
            else self.builder.constant(rounded(data, dtype, what))
        )

    def activation_range(self) -> tuple[float, float]:
        activation = self.option("fused_activation_function")
        supported(activation in ACTIVATION_RANGES, f"it has the fused activation {activation}")
        return ACTIVATION_RANGES[activation]


FloatLowering = Callable[[FloatNode], Value | Sequence[Value]]


def rounded(data: Array, dtype: str, what: str) -> Array:
    """Refuses a finite number that would become an infinity."""
    result = data.astype(DTYPES[dtype])
    lost = data[np.isinf(result) & np.isfinite(data)]
    if lost.size:
        problem = "fp16, whose largest is 65504; use --dtype bf16" if dtype == "f16" else dtype
        raise Unrunnable(f"the value {float(lost[np.abs(lost).argmax()]):.6g} in {what} overflows {problem}")
    return result
