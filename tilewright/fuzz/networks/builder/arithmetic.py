"""The builder's arithmetic, reductions and activations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.compiler.tflite import schema
from tilewright.fuzz.networks.builder.base import ACTIVATIONS, Base, Shape

if TYPE_CHECKING:
    from tilewright.fuzz.networks.builder.model import Handle


class Arithmetic(Base):
    def matmul(
        self,
        other: Handle,
        *,
        adj_x: bool = False,
        adj_y: bool = False,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        rows, depth = self.shape[-2:][:: -1 if adj_x else 1]
        shape = (
            *np.broadcast_shapes(self.shape[:-2], other.shape[:-2]),
            rows,
            other.shape[-2 if adj_y else -1],
        )
        result = self.builder.tensor(shape, self.dtype, scale, zero, math.sqrt(depth) * self.rms * other.rms)
        return self.builder.operator("BATCH_MATMUL", [self, other], result, {"adj_x": adj_x, "adj_y": adj_y})

    def _binary(
        self,
        name: str,
        other: Handle,
        rms: float,
        *,
        activation: str | None = None,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        result = self.builder.tensor(
            np.broadcast_shapes(self.shape, other.shape), self.dtype, scale, zero, rms
        )
        options = {"fused_activation_function": ACTIVATIONS[activation]} if name != "PRELU" else {}
        return self.builder.operator(name, [self, other], result, options)

    def add(self, other: Handle, **more: Any) -> Handle:
        return self._binary("ADD", other, math.hypot(self.rms, other.rms), **more)

    def sub(self, other: Handle, **more: Any) -> Handle:
        return self._binary("SUB", other, math.hypot(self.rms, other.rms), **more)

    def mul(self, other: Handle, **more: Any) -> Handle:
        return self._binary("MUL", other, self.rms * other.rms, **more)

    def prelu(self, alpha: Handle, **more: Any) -> Handle:
        return self._binary("PRELU", alpha, self.rms * max(1, alpha.rms), **more)

    def maximum(self, other: Handle) -> Handle:
        return self.move("MAXIMUM", np.broadcast_shapes(self.shape, other.shape), other)

    def minimum(self, other: Handle) -> Handle:
        return self.move("MINIMUM", np.broadcast_shapes(self.shape, other.shape), other)

    def reduce(
        self,
        name: str,
        axes: Shape,
        *,
        keep_dims: bool = False,
        scale: float | None = None,
        zero: int | None = None,
    ) -> Handle:
        shape = (
            np.zeros(self.shape, bool)
            .any(tuple({a % len(self.shape) for a in axes}), keepdims=keep_dims)
            .shape
        )
        if name not in ("MEAN", "SUM"):
            return self.move(name, shape, axes, keep_dims=keep_dims)
        count = math.prod(self.shape) // math.prod(shape) if name == "SUM" else 1
        result = self.builder.tensor(shape, self.dtype, scale, zero, self.rms * count * 0.8)
        return self.builder.operator(name, [self, axes], result, {"keep_dims": keep_dims})

    def mean(self, axes: Shape, **more: Any) -> Handle:
        return self.reduce("MEAN", axes, **more)

    def arg(self, name: str, axis: int, dtype: str = "i32") -> Handle:
        result = self.builder.tensor(np.delete(self.shape, axis).tolist(), dtype)
        return self.builder.operator(name, [self, axis], result, {"output_type": schema.TYPE_CODES[dtype]})

    def softmax(self, beta: float = 1.0, dtype: str | None = None) -> Handle:
        scale, zero = {"i8": (2**-8, -128), "u8": (2**-8, 0), "i16": (2**-16, -32768)}[dtype or self.dtype]
        return self.unary("SOFTMAX", {"beta": beta}, dtype=dtype, scale=scale, zero=zero)

    def logistic(self) -> Handle:
        return self.unary("LOGISTIC", scale=2**-8, zero=0 if self.dtype == "u8" else -128)

    def tanh(self) -> Handle:
        return self.unary("TANH", scale=2**-7, zero=128 if self.dtype == "u8" else 0)

    def quantize(self, dtype: str = "i8", **more: Any) -> Handle:
        return self.unary("QUANTIZE", dtype=dtype, **more)

    def dequantize(self) -> Handle:
        return self.unary("DEQUANTIZE", dtype="f32")
