"""Weights that are stored in fewer bits than they are computed in, to make the file smaller."""

import math
from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Tensor
from tilewright.compiler.frontends.tflite.variables import RECURRENT
from tilewright.isa.dtypes import Array
from tilewright.isa.numbers import ceil_div

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")


def real_values(tensor: Tensor, data: Array) -> Array:
    """A quantised constant as f32."""
    shape = [-1 if axis == tensor.axis else 1 for axis in range(data.ndim)] if len(tensor.scales) > 1 else []
    zeros = np.reshape(tensor.zeros, shape if len(tensor.zeros) > 1 else [])
    return np.asarray((data.astype(np.float64) - zeros) * np.reshape(tensor.scales, shape), np.float32)


def widened(tensor: Tensor) -> Tensor:
    """A constant of int4, two to a byte and the first in the low half, as one of int8."""
    count = math.prod(tensor.shape)
    if (
        tensor.dtype != "int4"
        or tensor.data is None
        or tensor.encoding
        or tensor.data.size != ceil_div(count, 2)
    ):
        return tensor
    pairs = tensor.data.view(np.int8)
    halves = np.stack([pairs << 4 >> 4, pairs >> 4], axis=-1)
    return replace(tensor, dtype="i8", data=halves.reshape(-1)[:count].reshape(tensor.shape))


def with_float_weights(model: Model) -> Model:
    """The same float model, with real weights in place of quantised ones. Tensors keep their indices."""
    tensors, operators = list(model.tensors), []

    def real(index: int) -> int:
        w = widened(tensors[index])
        if index == ABSENT or w.data is None or w.dtype not in QUANTIZED or not w.scales or w.encoding:
            return index
        tensors.append(Tensor(w.name, w.shape, "f32", data=real_values(w, w.data)))
        return len(tensors) - 1

    for op in model.operators:
        weights = range(1, len(op.inputs) if op.name in RECURRENT else 1 + (op.name in _WEIGHTED))
        inputs = tuple(real(index) if at in weights else index for at, index in enumerate(op.inputs))
        operators.append(replace(op, inputs=inputs, graphs=tuple(map(with_float_weights, op.graphs))))
    return replace(model, tensors=tuple(tensors), operators=tuple(operators))
