"""One operator as its lowering sees it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tilewright.compiler.frontends.tflite import schema
from tilewright.compiler.frontends.tflite.checks import check_size
from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.quantized.scaling import Quantization, limits
from tilewright.compiler.library.quantized.tables import round_away
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import Malformed, NotExact, Unrunnable, require, resolve_axis, supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value

ACTIVATION_RANGES = {
    schema.NO_ACTIVATION: (-np.inf, np.inf),
    schema.RELU: (0.0, np.inf),
    schema.RELU_N1_TO_1: (-1.0, 1.0),
    schema.RELU6: (0.0, 6.0),
}
_MAX_PADDING = 1 << 16


@dataclass
class Node:
    """`inputs` carry their true shapes, and their data if it is known by now; None is an absent one.

    A lowering calls `produces` before any costly work, and returns values with that many elements.
    """

    operator: Operator
    builder: Emitter
    inputs: Sequence[Tensor | None]
    values: Sequence[Value | None]
    outputs: Sequence[Tensor]
    #: Lowers one of the operator's graphs for those inputs.
    call: Callable[[Model, Sequence[Value]], list[Value]]
    intermediates: Sequence[Tensor] = ()
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    macs: int = 0

    @property
    def output(self) -> Tensor:
        require(len(self.outputs) == 1, f"it has {len(self.outputs)} outputs, not one")
        return self.outputs[0]

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int, rank: int | None = None) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise Malformed(f"input {index} is missing")
        require(rank in (None, len(tensor.shape)), f"input {index} has {len(tensor.shape)} axes, not {rank}")
        return tensor

    def value(self, index: int) -> Value:
        """An input with at least one axis. A bool is a u8."""
        tensor, value = self.input(index), self.values[index]
        if value is None:
            raise NotExact(f"input {index} is {'empty' if 0 in tensor.shape else tensor.dtype}")
        value = self.builder.reshape(value, tensor.shape or (1,))
        return (
            self.builder.emit("bitcast", value.shape, "u8", {"x": value}) if value.dtype == "bool" else value
        )

    def constant(self, index: int, what: str) -> Array:
        data = self.input(index).data
        if data is None:
            raise NotExact(f"its {what} must be constant")
        return data

    def integers(self, index: int, what: str, *, decides_shape: bool = True) -> list[int]:
        """A constant list of sizes, axes or positions."""
        tensor = self.input(index)
        require(tensor.dtype in ("i32", "i64"), f"its {what} must be integers, not {tensor.dtype}")
        # The host can take sizes that arrive at run time, if the file stores those of the results.
        if tensor.data is None and decides_shape and any(result.dynamic_axes for result in self.outputs):
            raise Unrunnable(f"its {what} must be constant, or its result has a dynamic shape")
        return list(self.constant(index, what).reshape(-1).tolist())

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.options.get(name, default)

    def same_type(self, allowed: Collection[str] | None, *indices: int) -> str:
        """The type that the inputs `indices` and all outputs share. None allows any."""
        types = sorted({tensor.dtype for tensor in (*map(self.input, indices), *self.outputs)})
        usable = len(types) == 1 and (allowed is None or types[0] in allowed)
        supported(usable, f"the accelerator has no form of it for {' with '.join(types)}")
        return types[0]

    def axis(self, index: int, rank: int) -> int:
        """The one axis that a constant input names."""
        axes = self.integers(index, "axis")
        require(len(axes) == 1, f"it has {len(axes)} axes, not one")
        return resolve_axis(axes[0], rank)

    def produces(self, *shapes: Sequence[int]) -> None:
        """States the outputs' shapes, which must be the ones that the file declares."""
        require(len(shapes) == len(self.outputs), f"it has {len(self.outputs)} outputs, not {len(shapes)}")
        self.shapes = [tuple(int(size) for size in shape) for shape in shapes]
        for shape, tensor in zip(self.shapes, self.outputs, strict=True):
            agrees = len(shape) == len(tensor.shape) and all(
                size == tensor.shape[axis] or (size > 0 and axis in tensor.dynamic_axes)
                for axis, size in enumerate(shape)
            )
            require(agrees, f"it gives the shape {list(shape)}, but the file declares {list(tensor.shape)}")
            check_size(tensor.name, shape)

    def activation_bounds(self) -> tuple[int, int]:
        """The output's range under the fused activation."""
        activation = self.option("fused_activation_function")
        supported(activation in ACTIVATION_RANGES, f"it has the fused activation {activation}")
        if activation == schema.NO_ACTIVATION:
            return limits(self.output.dtype)
        return quantized_bounds(self.output, *ACTIVATION_RANGES[activation])

    def slides(self, size: Sequence[int], kernel: Sequence[int]) -> list[Slide]:
        """The window's movement along its last axes of depth, height and width, by the options."""
        padding, slides = self.option("padding"), []
        require(padding in (schema.SAME, schema.VALID), f"its padding is of the unknown kind {padding}")
        for axis, letter in enumerate("dhw"[-len(size) :]):
            stride, dilation = self.option(f"stride_{letter}"), self.option(f"dilation_{letter}_factor", 1)
            require(min(stride, dilation, kernel[axis]) > 0, "a stride, dilation or window is not positive")
            slide = Slide(size[axis], kernel[axis], stride, dilation)
            if margins := self.option("margins"):
                slide = replace(slide, before=margins[2 * axis], after=margins[2 * axis + 1])
            slides.append(slide.padded_same() if padding == schema.SAME else slide)
            require(slides[-1].after <= _MAX_PADDING, f"its window of {slide.span} dwarfs its input")
        return slides


Lowering = Callable[[Node], Value | Sequence[Value]]


def quantization(tensor: Tensor) -> Quantization:
    supported(tensor.scales, f"tensor '{tensor.name}' has no scale")
    supported(len(tensor.scales) == 1, f"tensor '{tensor.name}' has a scale for each channel")
    return Quantization(tensor.scales[0], tensor.zeros[0])


def quantized_bounds(tensor: Tensor, low: float, high: float) -> tuple[int, int]:
    scale, zero = quantization(tensor)
    ends = round_away(np.array([low, high], np.float32) / np.float32(scale)).astype(np.float64) + zero
    first, last = np.clip(ends, *limits(tensor.dtype))
    return int(first), int(last)
