"""Float models that store their weights as integers, to make the file smaller."""

from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Tensor
from tilewright.isa.dtypes import Array

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")


def real_values(tensor: Tensor, data: Array) -> Array:
    """A quantised constant as f32."""
    shape = [-1 if axis == tensor.axis else 1 for axis in range(data.ndim)] if len(tensor.scales) > 1 else []
    zeros = np.reshape(tensor.zeros, shape if len(tensor.zeros) > 1 else [])
    return np.asarray((data.astype(np.float64) - zeros) * np.reshape(tensor.scales, shape), np.float32)


def with_float_weights(model: Model) -> Model:
    """The same float model, with real weights in place of quantised ones. Tensors keep their indices."""
    tensors, operators = list(model.tensors), []
    for operator in model.operators:
        weighted = operator.name in _WEIGHTED and len(operator.inputs) > 1 and operator.inputs[1] != ABSENT
        w = tensors[operator.inputs[1]] if weighted else None
        if w and w.data is not None and w.dtype in QUANTIZED and w.scales and not w.encoding:
            inputs = (operator.inputs[0], len(tensors), *operator.inputs[2:])
            tensors.append(Tensor(w.name, w.shape, "f32", data=real_values(w, w.data)))
            operator = replace(operator, inputs=inputs)
        operators.append(operator)
    return replace(model, tensors=tuple(tensors), operators=tuple(operators))
