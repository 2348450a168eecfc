"""What is measured: the MLPerf Tiny networks, and single operators with seeded random weights."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tflite

from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.writer import write_model

NETWORKS = ("pretrainedResnet_quant", "kws_ref_model", "vww_96_int8", "ad01_int8")

_SCALE = 1 / 32
_SAME = {"padding": tflite.Padding.SAME, "stride_w": 1, "stride_h": 1}


class _Chain:
    """A model in which each operator reads the one before."""

    def __init__(self, *shapes: tuple[int, ...]) -> None:
        self._rng = np.random.default_rng(0)
        self._tensors = [Tensor(f"x{i}", shape, "i8", (_SCALE,), (3,)) for i, shape in enumerate(shapes)]
        self._operators: list[Operator] = []
        self._inputs = self._latest = tuple(range(len(shapes)))

    def weighted(
        self, name: str, kernel: tuple[int, ...], result: tuple[int, ...], axis: int | None, **options: Any
    ) -> "_Chain":
        """The weights have a scale for each index along `axis`, or one for all."""
        channels = result[-1]
        # This keeps the results about as large as the inputs, so that few saturate.
        spread = 1 / (74 * np.sqrt(np.prod(kernel) / channels))
        scales = (spread * self._rng.uniform(0.5, 1, 1 if axis is None else channels)).astype(np.float32)
        zeros = (0,) * len(scales)
        weights = self._rng.integers(-127, 128, kernel, np.int8)
        bias = self._rng.integers(-2000, 2000, channels, np.int32)
        first = len(self._tensors)
        self._tensors += [
            Tensor(f"w{first}", kernel, "i8", tuple(scales), zeros, axis or 0, weights),
            Tensor(f"b{first}", (channels,), "i32", tuple(scales * _SCALE), zeros, 0, bias),
        ]
        self._latest += (first, first + 1)
        return self.then(name, result, **options)

    def then(
        self, name: str, result: tuple[int, ...], scale: float = _SCALE, zero: int = 3, **options: Any
    ) -> "_Chain":
        self._tensors.append(Tensor(f"{name.lower()}{len(self._operators)}", result, "i8", (scale,), (zero,)))
        self._operators.append(Operator(name, self._latest, (len(self._tensors) - 1,), options))
        self._latest = self._operators[-1].outputs
        return self

    def to_bytes(self) -> bytes:
        return write_model(Model(tuple(self._tensors), tuple(self._operators), self._inputs, self._latest))


def convolution(size: int, inputs: int, outputs: int, kernel: int, layers: int = 1) -> bytes:
    chain = _Chain((1, size, size, inputs))
    for _ in range(layers):
        chain.weighted("CONV_2D", (outputs, kernel, kernel, inputs), (1, size, size, outputs), 0, **_SAME)
    return chain.to_bytes()


def reference_convolution() -> bytes:
    return convolution(112, 64, 64, 3)


def dense(rows: int, inputs: int, outputs: int) -> bytes:
    chain = _Chain((rows, inputs))
    chain.weighted("FULLY_CONNECTED", (outputs, inputs), (rows, outputs), None, keep_num_dims=False)
    return chain.to_bytes()


def depthwise(shape: tuple[int, ...]) -> bytes:
    kernel = (1, 3, 3, shape[3])
    return (
        _Chain(shape).weighted("DEPTHWISE_CONV_2D", kernel, shape, 3, depth_multiplier=1, **_SAME).to_bytes()
    )


def _max_pool(size: int, channels: int) -> bytes:
    window = {"filter_width": 2, "filter_height": 2, "stride_w": 2, "stride_h": 2}
    chain = _Chain((1, size, size, channels))
    return chain.then("MAX_POOL_2D", (1, size // 2, size // 2, channels), **(_SAME | window)).to_bytes()


_MAP = (1, 28, 28, 32)
REFERENCE_CONVOLUTION, GEMM = "reference convolution", "GEMM 512x512x512"
OPERATORS: Mapping[str, Callable[[], bytes]] = {
    REFERENCE_CONVOLUTION: reference_convolution,
    GEMM: lambda: dense(512, 512, 512),
    "conv 3x3, 28x28x32 to 32": lambda: convolution(28, 32, 32, 3),
    "conv 3x3, 56x56x3 to 16": lambda: convolution(56, 3, 16, 3),
    "conv 1x1, 14x14x96 to 72": lambda: convolution(14, 96, 72, 1),
    "depthwise 3x3, 28x28x32": lambda: depthwise(_MAP),
    "dense 1x256x256": lambda: dense(1, 256, 256),
    "add 28x28x32": lambda: (
        _Chain(_MAP, _MAP).then("ADD", _MAP, 2 * _SCALE, fused_activation_function=0).to_bytes()
    ),
    "max pool 2x2, 28x28x32": lambda: _max_pool(28, 32),
    "softmax 16x100": lambda: (
        _Chain((16, 100)).then("SOFTMAX", (16, 100), 1 / 256, -128, beta=1.0).to_bytes()
    ),
}
