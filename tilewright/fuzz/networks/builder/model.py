"""A model that is being built."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tilewright.compiler.tflite.model import ABSENT, Model, Operator, Tensor
from tilewright.compiler.tflite.writer import write_model
from tilewright.fuzz.networks.builder.arithmetic import Arithmetic
from tilewright.fuzz.networks.builder.base import Shape
from tilewright.fuzz.networks.builder.data import random_array
from tilewright.fuzz.networks.builder.moves import Moves
from tilewright.fuzz.networks.builder.windows import Windows
from tilewright.isa.dtypes import DTYPES, dtype_name

QUANTIZED = ("i8", "u8", "i16")


class Handle(Windows, Arithmetic, Moves):
    """A tensor of a model being built. Each method appends an operator and returns its result."""


Results = TypeVar("Results", Handle, list[Handle])


class ModelBuilder:
    """With `extreme`, drawn scales span many decades and zero points favour the ends of their range."""

    def __init__(self, seed: int = 0, *, extreme: bool = False) -> None:
        self.rng, self.extreme = np.random.default_rng(seed), extreme
        self.tensors: list[Tensor] = []
        self.operators: list[Operator] = []
        self.inputs: list[int] = []

    def tensor(
        self,
        shape: Shape,
        dtype: str = "i8",
        scale: float | None = None,
        zero: int | None = None,
        rms: float | None = None,
        **fields: Any,
    ) -> Handle:
        """`rms` is the expected distance of real values from zero; by default that of uniform integers."""
        if dtype in QUANTIZED and "scales" not in fields:
            zero = self._draw_zero(dtype) if zero is None else zero
            info = np.iinfo(DTYPES[dtype])
            span = int(info.max) - int(info.min)
            if scale is None:
                scale = self.draw_scale(dtype) if rms is None else rms * self.rng.uniform(4, 8) / span
            scale = float(np.float32(scale))
            fields |= {"scales": (scale,), "zeros": (zero,)}
            rms = min(rms or math.inf, scale * math.hypot(span * 0.29, zero - info.min - span / 2))
        self.tensors.append(Tensor(f"t{len(self.tensors)}", tuple(map(int, shape)), dtype, **fields))
        return Handle(self, len(self.tensors) - 1, rms or 3.0)

    def input(
        self,
        shape: Shape,
        dtype: str = "i8",
        scale: float | None = None,
        zero: int | None = None,
        **fields: Any,
    ) -> Handle:
        handle = self.tensor(shape, dtype, scale, zero, **fields)
        self.inputs.append(handle.index)
        return handle

    def constant(
        self, data: Any, scale: float | None = None, zero: int | None = None, **fields: Any
    ) -> Handle:
        """Lists and numbers become `i32`."""
        data = data if isinstance(data, np.ndarray) else np.array(data, np.int32)
        return self.tensor(data.shape, dtype_name(data.dtype), scale, zero, data=data, **fields)

    def random_constant(
        self, shape: Shape, dtype: str = "i8", scale: float | None = None, zero: int | None = None
    ) -> Handle:
        return self.constant(random_array(self.rng, shape, dtype), scale, zero)

    def operator(
        self,
        name: str,
        inputs: Sequence[Any],
        results: Results,
        options: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Results:
        """Any operator. An input is a handle, None, or integers. Returns `results`, a handle or a list."""
        handles = [x if x is None or isinstance(x, Handle) else self.constant(x) for x in inputs]
        indices = tuple(ABSENT if x is None else x.index for x in handles)
        outputs = (results.index,) if isinstance(results, Handle) else tuple(x.index for x in results)
        self.operators.append(Operator(name, indices, outputs, options or {}, **fields))
        return results

    def model(self, *outputs: Handle) -> Model:
        results = tuple(x.index for x in outputs)
        return Model(tuple(self.tensors), tuple(self.operators), tuple(self.inputs), results)

    def build(self, *outputs: Handle) -> bytes:
        return write_model(self.model(*outputs))

    def draw_scale(self, dtype: str = "i8") -> float:
        if self.extreme and self.rng.random() < 0.3:
            return 2.0 ** int(self.rng.integers(-10, 3))
        exponent = self.rng.uniform(-5, 1.5) if self.extreme else self.rng.uniform(-2, -1)
        return 10**exponent / (256 if dtype == "i16" else 1)

    def _draw_zero(self, dtype: str) -> int:
        if dtype == "i16":
            return 0
        zero = self.rng.choice([-128, -128, 127, 0]) if self.extreme and self.rng.random() < 0.4 else None
        return int(self.rng.integers(-40, 41) if zero is None else zero) + (128 if dtype == "u8" else 0)
