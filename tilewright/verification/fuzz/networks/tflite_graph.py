"""A TFLite model that grows by random layers."""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.verification.fuzz.networks.builder import Handle, ModelBuilder
from tilewright.verification.fuzz.networks.draw import LayerDraw
from tilewright.verification.fuzz.networks.layers import STEPS

#: Floats that are typically this large stay far from the end of fp16.
MOST_FLOAT_RMS = 60
#: LiteRT refuses a ReLU6 whose bound is more than 2**31 steps.
LEAST_SCALE = 1e-8


class TfliteGraph:
    """`dtype` is that of its activations."""

    def __init__(self, dtype: str, shape: Sequence[int], seed: int, room: int, widest: int) -> None:
        self._steps = {step.__name__: step for step in STEPS[dtype]}
        self.kinds = [step.__name__ for step in STEPS[dtype]]
        self._room, self._widest = room, widest
        self._builder = ModelBuilder(seed, extreme=seed % 3 == 0 and dtype != "f32")
        self._values = [self._builder.input(shape, dtype)]
        self._outputs: list[Handle] = []

    def shape(self, value: int) -> tuple[int, ...]:
        return self._values[value].shape

    def add(self, kind: str, source: int, seed: int) -> bool:
        builder, x = self._builder, self._values[source]
        if x.dtype == "i32":
            return False
        draw = LayerDraw([seed, 0], self._room, self._widest)
        draw.branches, builder.rng = self._values, np.random.default_rng([seed, 1])
        tensors, operators, inputs = len(builder.tensors), len(builder.operators), len(builder.inputs)
        is_output, result = draw.chance(0.1), self._steps[kind](x, draw)
        results = [result] if isinstance(result, Handle) else result
        if not results or not all(map(self._fits, results)):
            del builder.tensors[tensors:], builder.operators[operators:], builder.inputs[inputs:]
            return False
        self._values.append(results[0])
        self._outputs += results[0 if is_output else 1 :]
        return True

    def content(self) -> bytes:
        read = {index for operator in self._builder.operators for index in operator.inputs}
        ends = [value for value in reversed(self._values[1:]) if value.index not in read]
        return self._builder.build(*dict.fromkeys([*ends, *self._outputs]))

    def _fits(self, y: Handle) -> bool:
        in_range = y.rms <= MOST_FLOAT_RMS if y.dtype == "f32" else (y.scale or 1) >= LEAST_SCALE
        return in_range and 0 < math.prod(y.shape) <= self._room
