"""A tensor of the model as the accelerator holds it, with its axes in any order."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.tensor_forms import transposed
from tilewright.isa.pto.ir import Value


@dataclass(frozen=True)
class Held:
    """Axis `i` of `value` is axis `order[i]` of the model's tensor. A scalar is one element and no order."""

    value: Value
    order: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """In the model's order."""
        return tuple(self.value.shape[self.order.index(axis)] for axis in range(len(self.order)))

    def transposed(self, axes: Sequence[int]) -> "Held":
        """As `numpy.transpose`, with nothing moved."""
        return Held(self.value, tuple(axes.index(axis) for axis in self.order))

    def lies_as(self, order: Sequence[int]) -> bool:
        """Whether that order needs no copy."""
        shape = self.shape
        return [a for a in order if shape[a] > 1] == [a for a in self.order if shape[a] > 1]

    def arranged(self, e: Emitter, order: Sequence[int]) -> Value:
        if self.lies_as(order):
            return e.reshape(self.value, [self.shape[axis] for axis in order] or (1,))
        return transposed(e, self.value, [self.order.index(axis) for axis in order])


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)
