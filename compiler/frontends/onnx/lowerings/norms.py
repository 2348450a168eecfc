"""The normalisations, softmax and GELU. Their inner work is in f32."""

import math
from collections.abc import Sequence

from tilewright.compiler.frontends.onnx.axis_order import Held, channels_last
from tilewright.compiler.frontends.onnx.lowerings.products import require_broadcast
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats import norms
from tilewright.compiler.library.floats.activations import gelu
from tilewright.compiler.library.floats.elementwise import apply
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.pto.ir import Value


def epsilon_of(node: Node) -> float:
    return float(node.attribute("epsilon", 1e-5))


def _parameter(node: Node, index: int, order: Sequence[int]) -> Value | None:
    """An input that broadcasts to the first, with the same axes in `order`."""
    if not node.has(index):
        return None
    require_broadcast(node, index, node.input(0).shape)
    return layout.transpose(
        node.builder, layout.with_rank(node.builder, node.value(index), len(order)), order
    )


def _by_channel(node: Node, index: int, order: Sequence[int]) -> Value:
    channels = (*node.input(0).shape, 1)[1]
    require(node.input(index).shape == (channels,), f"input {index} is not one value for each channel")
    return node.builder.reshape(node.value(index), [channels if axis == 1 else 1 for axis in order])


def _scaled(node: Node, x: Value, factors: Sequence[Value | None], shift: Value | None) -> Value:
    *early, last = [("fmul", factor) for factor in factors if factor] + [("fadd", shift)] * bool(shift)
    for name, operand in early:
        x = apply(node.builder, name, x, operand, "f32")
    return apply(node.builder, last[0], x, last[1], node.result_type())


def normalise(node: Node, axes: Sequence[int], *, centred: bool = True) -> Held:
    """Layer norm over `axes`, or RMS norm unless `centred`. Inputs 1 and 2 are the gain and the bias."""
    e, order = node.builder, (*(axis for axis in node.held(0).order if axis not in axes), *axes)
    x, gain, bias = node.value(0, order), _parameter(node, 1, order), _parameter(node, 2, order)
    result = norms.layer_norm(
        e, x, gain, bias, epsilon_of(node), node.result_type(), len(axes), centred=centred
    )
    return Held(result, order)


def trailing_axes(node: Node, default: int = -1) -> range:
    rank = node.input(0).rank
    return range(resolve_axis(node.attribute("axis", default), rank), rank)


def _layer_norm(node: Node) -> list[Held | Value]:
    axes, wanted = trailing_axes(node), node.operator.outputs
    require(wanted[0], "its first output is missing")
    results: list[Held | Value] = [normalise(node, axes)]
    if any(wanted[1:]):
        statistics = norms.moments(node.builder, node.value(0), epsilon_of(node), len(axes))
        results += [value for name, value in zip(wanted[1:], statistics, strict=False) if name]
    return results


def _rms_norm(node: Node) -> Held:
    return normalise(node, trailing_axes(node), centred=False)


def _batch_norm(node: Node) -> Held:
    supported(len(node.outputs) == 1 and not node.attribute("training_mode", 0), "it is in training mode")
    e, x = node.builder, node.held(0)
    gain, bias, mean, variance = (_by_channel(node, index, x.order) for index in range(1, 5))
    deviation = apply(e, "fsqrt", apply(e, "fadd", variance, epsilon_of(node), "f32"))
    factor = apply(e, "fdiv", gain, deviation, "f32")
    shift = apply(e, "fsub", bias, apply(e, "fmul", mean, factor, "f32"), "f32")
    return Held(_scaled(node, x.value, [factor], shift), x.order)


def _standardised(node: Node, x: Value, axes: Sequence[int], gain: Value, bias: Value) -> Value:
    e = node.builder
    mean = reduce(e, "mean", x, axes, "f32")
    inverse = norms.inverse_rms(e, apply(e, "fsub", x, mean, "f32"), axes, epsilon_of(node))
    factor = apply(e, "fmul", inverse, gain)
    return _scaled(node, apply(e, "fsub", x, mean, "f32"), [factor], bias)


def _instance_norm(node: Node) -> Held:
    x = node.held(0)
    axes = [at for at, axis in enumerate(x.order) if axis > 1]
    gain, bias = (_by_channel(node, index, x.order) for index in (1, 2))
    return Held(_standardised(node, x.value, axes, gain, bias), x.order)


def _group_norm(node: Node) -> Held:
    require(node.input(0).rank > 1, "its input has no channels")
    e, (batch, channels, *sizes), groups = node.builder, node.input(0).shape, node.attribute("num_groups")
    require(channels % groups == 0, f"{groups} groups do not divide {channels} channels")
    # Until opset 21, a group's channels share one gain and one bias.
    count = channels if node.opset >= 21 else groups
    require(node.input(1).shape == node.input(2).shape == (count,), f"its gain or bias is not {count} values")
    gain, bias = (e.reshape(node.value(index), (1, 1, groups, count // groups)) for index in (1, 2))
    order = channels_last(node.output.rank)
    x = e.reshape(node.value(0, order), (batch, math.prod(sizes), groups, channels // groups))
    return Held(_standardised(node, x, [1, 3], gain, bias), order)


def _softmax(node: Node) -> Held | Value:
    e, function = node.builder, norms.softmax if node.operator.op == "Softmax" else norms.log_softmax
    if node.opset >= 13:
        x, axis = node.held(0), resolve_axis(node.attribute("axis", -1), node.output.rank)
        return Held(function(e, x.value, x.order.index(axis), node.result_type()), x.order)
    # Until opset 13, all axes from `axis` on count as one.
    length = math.prod(node.output.shape[axis] for axis in trailing_axes(node, 1))
    return function(
        e, e.reshape(node.value(0), (node.output.elements // length, length)), 1, node.result_type()
    )


def lower_gelu(node: Node) -> Held:
    x, form = node.held(0), node.attribute("approximate", "none")
    require(form in ("none", "tanh"), f"its approximation '{form}' is unknown")
    return Held(gelu(node.builder, x.value, node.result_type(), tanh=form == "tanh"), x.order)


LOWERINGS = {
    "BatchNormalization": Lowering(_batch_norm, ("epsilon", "momentum", "training_mode")),
    "LayerNormalization": Lowering(_layer_norm, ("axis", "epsilon", "stash_type")),
    "RMSNormalization": Lowering(_rms_norm, ("axis", "epsilon", "stash_type")),
    "InstanceNormalization": Lowering(_instance_norm, ("epsilon",)),
    "GroupNormalization": Lowering(_group_norm, ("epsilon", "num_groups", "stash_type")),
    "Softmax": Lowering(_softmax, ("axis",)),
    "LogSoftmax": Lowering(_softmax, ("axis",)),
    "Gelu": Lowering(lower_gelu, ("approximate",)),
}
