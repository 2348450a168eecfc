"""A convolution takes the batch norm after it into its weights, and a ReLU or Clip into its drain."""

from collections.abc import Iterator

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.groups.matching import (
    Match,
    along_axis,
    clamp_after,
    follower,
    optional,
    other_input,
    shape_of,
)
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.fusions.fusing import bounds_of, fusion, report
from tilewright.compiler.frontends.onnx.lowerings.convolution import CONV_ATTRIBUTES, convolve
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.isa.dtypes import Array
from tilewright.isa.numbers import FP16_MAX


def _factor_and_shift(graph: Graph, operator: Operator, earlier: Operator) -> tuple[Array, Array] | None:
    """For each channel, if that is all the operator does. Frozen batch norms are a Mul and an Add."""
    shape = shape_of(graph, earlier.outputs[0])
    if operator.op != "BatchNormalization":
        values = along_axis(graph, other_input(operator, earlier), shape, 1)
        if values is None:
            return None
        return (values, np.zeros_like(values)) if operator.op == "Mul" else (np.ones_like(values), values)
    given = [graph.constant(name) for name in operator.inputs[1:]]
    known = [data.astype(np.float64) for data in given if data is not None and data.shape == shape[1:2]]
    if len(known) != 4 or operator.attributes.get("training_mode") or any(operator.outputs[1:]):
        return None
    gain, bias, mean, variance = known
    factor = gain / np.sqrt(variance + operator.attributes.get("epsilon", 1e-5))
    return factor, bias - mean * factor


def _folded(graph: Graph, conv: Operator) -> tuple[list[Operator], list[str | Array]]:
    parts, inputs = [conv], list[str | Array](conv.inputs)
    weights, channels = graph.constant(conv.inputs[1]), shape_of(graph, conv.outputs[0])[1]
    bias = graph.constant(conv.inputs[2]) if optional(conv, 2) else np.zeros(channels)
    if weights is None or bias is None or bias.shape != (channels,):
        return parts, inputs
    while (user := follower(graph, parts[-1], "BatchNormalization", "Mul", "Add")) and (
        found := _factor_and_shift(graph, user, parts[-1])
    ):
        factor, shift = found
        weights = weights.astype(np.float32) * factor.reshape(-1, *[1] * (weights.ndim - 1))
        bias = bias.astype(np.float64) * factor + shift
        if not np.abs(weights).max(initial=0) <= FP16_MAX:
            break
        parts, inputs = [*parts, user], [conv.inputs[0], weights.astype(np.float32), bias.astype(np.float32)]
    return parts, inputs


def _find(graph: Graph, conv: Operator) -> Iterator[Match]:
    parts, inputs = _folded(graph, conv)
    if len(parts) > 1:
        yield Match("tw.Conv", parts, inputs, conv.attributes)
    if clamp := clamp_after(graph, parts[-1]):
        yield Match("tw.Conv", [*parts, clamp[0]], inputs, {**conv.attributes, **clamp[1]})


def _lower(node: Node) -> Held:
    report(node, "convolution")
    return convolve(node, *bounds_of(node))


REWRITES = [fusion(62, ("Conv",), _find)]
LOWERINGS = {"tw.Conv": Lowering(_lower, (*CONV_ATTRIBUTES, "low", "high"))}
