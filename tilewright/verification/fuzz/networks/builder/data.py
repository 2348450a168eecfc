"""Random inputs and weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.tflite.model import ABSENT
from tilewright.compiler.frontends.tflite.reader import read_model
from tilewright.compiler.frontends.tflite.writer import write_model
from tilewright.isa.dtypes import DTYPES, Array

UNIFORM_BYTE_RMS = 74


def random_array(rng: np.random.Generator, shape: Sequence[int], dtype: str) -> Array:
    if dtype == "f32":
        return rng.normal(0, 3, shape).astype(np.float32)
    info = np.iinfo(DTYPES[dtype])
    return rng.integers(info.min, info.max, shape, DTYPES[dtype], endpoint=True)


def random_inputs(content: bytes, seed: int = 0) -> list[Array]:
    """One random array for each input of a model."""
    model, rng = read_model(content), np.random.default_rng(seed)
    return [random_array(rng, model.tensors[at].shape, model.tensors[at].dtype) for at in model.inputs]


def with_random_weights(content: bytes, seed: int = 0) -> bytes:
    """A copy of an int8 model with dense random weights, scaled to keep a spread of values in each layer."""
    model, rng = read_model(content), np.random.default_rng(seed)
    tensors = list(model.tensors)
    for operator in model.operators:
        if operator.name not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            continue
        x, w, result = (tensors[at] for at in (*operator.inputs[:2], operator.outputs[0]))
        spread = math.sqrt(math.prod(w.shape) / result.shape[-1]) * UNIFORM_BYTE_RMS * 50
        scales = rng.uniform(45, 75, len(w.scales)) / spread * result.scales[0] / x.scales[0]
        data = rng.integers(-127, 128, w.shape, np.int8)
        tensors[operator.inputs[1]] = replace(w, data=data, scales=tuple(scales))
        for at in set(operator.inputs[2:]) - {ABSENT}:
            data = rng.normal(0, spread / 4, tensors[at].shape).astype(np.int32)
            tensors[at] = replace(tensors[at], data=data, scales=tuple(scales * x.scales[0]))
    return write_model(replace(model, tensors=tuple(tensors)))
