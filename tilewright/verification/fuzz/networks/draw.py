"""The random choices of one layer."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from tilewright.verification.fuzz.networks.builder import Handle

T = TypeVar("T")

KERNELS = (1, 1, 2, 3, 3, 3, 4, 5, 7)
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 20, 33)
#: The multiply-accumulates that a layer may have for each element that a tensor may have.
MACS_PER_ELEMENT = 40


class Draw:
    """No tensor is to have more than `room` elements, and no layer to give more than `widest` channels."""

    def __init__(self, seed: int | Sequence[int], room: int, widest: int = CHANNELS[-1]) -> None:
        self.rng, self.room, self._widest = np.random.default_rng(seed), room, widest

    def number(self, low: int, high: int) -> int:
        # One draw, whatever the range, so that later choices survive the shrinking of a shape.
        return low + int(self.rng.random() * (high - low + 1))

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.rng.random() < probability)

    def choice(self, options: Sequence[T]) -> T:
        return options[self.number(0, len(options) - 1)]

    def pair(self, options: Sequence[T]) -> tuple[T, T]:
        return self.choice(options), self.choice(options)

    def channels(self) -> int:
        return min(self.choice(CHANNELS), self._widest)


class LayerDraw(Draw):
    """For a TFLite layer. `branches` are the results of the layers before it."""

    branches: Sequence[Handle] = ()

    def axis(self, x: Handle) -> int:
        return self.number(-len(x.shape), len(x.shape) - 1)

    def activation(self) -> str | None:
        return self.choice((None, None, None, None, "relu", "relu", "relu6", "relu1"))

    def window(self) -> dict[str, Any]:
        return {
            "stride": self.pair((1, 1, 1, 2, 2, 3, 4)),
            "padding": self.choice(("same", "same", "valid")),
            "activation": self.activation(),
        }

    def partner(self, x: Handle, shape: Sequence[int], **quantization: Any) -> Handle:
        """A second operand: a new input or a constant."""
        make = x.builder.input if self.chance() else x.builder.random_constant
        return make(shape, x.dtype, **quantization)

    def earlier(self, x: Handle, *, alike: bool = False, but_for: int | None = None) -> Handle | None:
        """Mostly another branch, if one has the shape of `x` `but_for` an axis. `alike` requantises it."""

        def form(y: Handle) -> tuple[object, ...]:
            return y.dtype, *(y.shape if but_for is None else np.delete(y.shape, but_for))

        peers = [y for y in self.branches if y != x and len(y.shape) == len(x.shape) and form(y) == form(x)]
        peers = [y for y in peers if 0.01 < y.rms / x.rms < 100]
        wanted, found = self.chance(0.8), self.choice([*peers] or [None])
        if not (wanted and found):
            return None
        differs = (found.scale, found.zero) != (x.scale, x.zero)
        return found.quantize(x.dtype, scale=x.scale, zero=x.zero) if alike and differs else found

    def broadcastable(self, x: Handle) -> Sequence[int]:
        if self.chance():
            return x.shape
        shape = [1 if self.chance() else size if size > 1 else self.number(1, 3) for size in x.shape]
        return shape[self.number(0, len(shape)) :]

    def if_cheap(self, y: Handle, depth: float) -> Handle | None:
        return y if min(y.shape) > 0 and math.prod(y.shape) * depth <= self.room * MACS_PER_ELEMENT else None
