"""Keeps what a model's constants grow to in proportion to the size of its files."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import onnx

from tilewright.compiler.frontends.groups.graph import Operator, Tensor
from tilewright.compiler.frontends.onnx.types import numpy_type
from tilewright.compiler.refusals import Unrunnable

FREE_BYTES, BYTES_PER_STORED = 1 << 29, 32
FREE_STEPS, STEPS_PER_STORED = 1 << 15, 4

# These take time in proportion to their tensors, and those of the first list touch no more than their result.
_MOVES = frozenset("Identity Reshape Flatten Squeeze Unsqueeze Slice Gather Split".split())
_QUICK = _MOVES | frozenset(
    """Transpose Concat Expand Tile Pad Trilu EyeLike Range ConstantOfShape Where Cast QuantizeLinear NonZero
    Add Sub Mul Div Mod Pow Min Max Sum Mean Clip Neg Abs Sign Floor Ceil Round Sqrt Reciprocal Exp Log Sin
    Cos Tanh Sigmoid Softplus Relu Not And Or Xor Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf
    CumSum Softmax ArgMax ArgMin ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL2""".split()
)


class Allowance:
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        stored = model.ByteSize() + _external_bytes(model, folder)
        self._most_bytes = FREE_BYTES + BYTES_PER_STORED * stored
        self._most_steps = FREE_STEPS + STEPS_PER_STORED * stored
        self._bytes = self._steps = 0

    def take(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._most_bytes:
            raise Unrunnable(
                f"the model's constants grow to {self._bytes:,} bytes; "
                f"the limit for a model of its size is {self._most_bytes:,}"
            )

    def fold(self, operator: Operator, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        """Pays for working out the results, before that is done."""
        touched = results if operator.op in _MOVES else (*inputs, *results)
        self.take(sum(t.elements * max(numpy_type(t.dtype).itemsize, 4) for t in touched))
        if operator.op not in _QUICK:
            window = math.prod(operator.attributes.get("kernel_shape", ()))
            self._steps += window * max((t.elements for t in touched), default=0)
            if self._steps > self._most_steps:
                raise Unrunnable(
                    f"its inputs are all constant, and working such layers out takes {self._steps:,} steps; "
                    f"the limit for a model of its size is {self._most_steps:,}\n"
                    "  hint: export the model with its constants folded"
                )


def _external_bytes(model: onnx.ModelProto, folder: Path) -> int:
    """Each file counts once, under however many names."""
    sizes = {}
    for name in {e.value for t in model.graph.initializer for e in t.external_data if e.key == "location"}:
        with suppress(OSError, ValueError, TypeError, RuntimeError):
            if (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
                sizes[path] = path.stat().st_size
    return sum(sizes.values())
