"""Measures each quantised layer's error on the calibration data."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from tilewright.compiler.frontends.onnx.evaluation import open_session
from tilewright.isa.errors import InputError
from tilewright.quantization.calibration import Sample
from tilewright.quantization.report import LayerError

_MOST_DB = 200.0


def layer_errors(
    original: onnx.ModelProto, quantized: onnx.ModelProto, samples: Sequence[Sample]
) -> tuple[LayerError, ...]:
    makers = {name: node for node in quantized.graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in quantized.graph.initializer}
    floats = {name for node in original.graph.node for name in node.output}
    pairs = []
    for node in quantized.graph.node:
        first = makers.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if first and first.input[0] in makers:
            # The name of a model's output passes to its last conversion.
            pairs += [(name, first, node) for name in (first.input[0], node.output[0]) if name in floats][:1]
    if not pairs:
        return ()
    wanted = [name for name, _, _ in pairs], [last.output[0] for _, _, last in pairs]
    sessions = [
        open_session(_exposing(model, names))
        for model, names in zip((original, quantized), wanted, strict=True)
    ]
    signal, noise, worst = np.zeros((3, len(pairs)))
    for sample in samples:
        results = (session.run(names, sample) for session, names in zip(sessions, wanted, strict=True))
        for at, (exact, got) in enumerate(zip(*results, strict=True)):
            if not np.isfinite(exact).all():
                raise InputError(f"the float model's '{pairs[at][0]}' is not finite on the calibration data")
            error = np.abs(got.astype(np.float64) - exact)
            signal[at] += np.square(exact, dtype=np.float64).sum()
            noise[at] += np.square(error).sum()
            worst[at] = max(worst[at], error.max(initial=0))

    layers = []
    for at, (name, first, _) in enumerate(pairs):
        node = makers[first.input[0]]
        scale, zero = (numpy_helper.to_array(constants[operand]).item() for operand in first.input[1:3])
        ratio = _decibels(signal[at], noise[at])
        layers.append(LayerError(node.name or name, node.op_type, scale, zero, float(worst[at]), ratio))
    return tuple(layers)


def _decibels(signal: float, noise: float) -> float:
    if not noise or not signal:
        return -_MOST_DB if noise else _MOST_DB
    return min(max(10 * math.log10(signal / noise), -_MOST_DB), _MOST_DB)


def _exposing(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    known = {value.name for value in copy.graph.output}
    copy.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name not in known
    )
    return copy
