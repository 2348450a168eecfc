"""What every operator of the builder stands on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilewright.compiler.tflite import schema
from tilewright.compiler.tflite.model import Tensor

if TYPE_CHECKING:
    from tilewright.fuzz.networks.builder.model import Handle, ModelBuilder


Shape = Sequence[int]

ACTIVATIONS = {
    None: schema.NO_ACTIVATION,
    "relu": schema.RELU,
    "relu1": schema.RELU_N1_TO_1,
    "relu6": schema.RELU6,
}


@dataclass(frozen=True)
class Base:
    """A tensor of a model being built. `rms` is the expected size of its real values."""

    builder: ModelBuilder
    index: int
    rms: float

    @property
    def tensor(self) -> Tensor:
        return self.builder.tensors[self.index]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    @property
    def scale(self) -> Any:
        return self.tensor.scales[0] if self.tensor.scales else None

    @property
    def zero(self) -> Any:
        return self.tensor.zeros[0] if self.tensor.zeros else None

    def like(self, shape: Shape | None = None) -> Handle:
        """A new tensor with this one's type and quantisation."""
        return self.builder.tensor(
            self.shape if shape is None else shape, self.dtype, self.scale, self.zero, self.rms
        )

    def move(self, name: str, shape: Shape, *operands: Any, **options: Any) -> Handle:
        """Any operator that keeps the quantisation."""
        return self.builder.operator(name, [self, *operands], self.like(shape), options)

    def unary(
        self,
        name: str,
        options: Mapping[str, Any] | None = None,
        *,
        dtype: str | None = None,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        """Any operator that keeps the shape."""
        result = self.builder.tensor(self.shape, dtype or self.dtype, scale, zero, self.rms)
        return self.builder.operator(name, [self], result, options)
