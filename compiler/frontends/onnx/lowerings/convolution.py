"""Conv and ConvTranspose in floats, over one or two axes. Images stay channels last between layers."""

import math
from dataclasses import dataclass, replace
from itertools import product

from tilewright.compiler.frontends.onnx.axis_order import Held, channels_last
from tilewright.compiler.frontends.onnx.lowerings.convolution_windows import (
    WINDOW_ATTRIBUTES,
    as_image,
    auto_pad,
    declared_slides,
    padded_slides,
    rows_and_columns,
)
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats.convolution import conv2d
from tilewright.compiler.library.floats.elementwise import cast, constant
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import Unrunnable, require, supported
from tilewright.isa.pto.ir import Value, dense_strides

CONV_ATTRIBUTES = (*WINDOW_ATTRIBUTES, "group")
_MOST_PHASES = 1024


def convolve(node: Node, low: float = -math.inf, high: float = math.inf) -> Held:
    e, weights, groups = node.builder, node.input(1), node.attribute("group", 1)
    x = _image(node)
    require(
        x.shape[3] == weights.shape[1] * groups and weights.shape[0] % groups == 0,
        f"weights of {weights.shape} in {groups} groups do not fit {x.shape[3]} channels",
    )
    slides = padded_slides(node, weights.shape[2:])
    require(
        tuple(s.positions for s in slides) == node.output.shape[2:], "its kernel is larger than its input"
    )
    w = layout.with_rank(e, node.narrow(1, (*range(2, weights.rank), 1, 0)), 4)
    node.macs = node.output.elements * math.prod(weights.shape[1:])
    image = conv2d(
        e, x, w, *rows_and_columns(slides), _bias(node), node.result_type(), low, high, finite=True
    )
    return Held(image, channels_last(weights.rank))


def _image(node: Node) -> Value:
    rank = node.input(0).rank
    require(node.input(1).rank == rank, "its input and its weights differ in rank")
    supported(rank in (3, 4), f"it slides over {rank - 2} axes, and the array over 1 or 2")
    return as_image(node, node.narrow(0, channels_last(rank)))


def _bias(node: Node) -> Value | None:
    if not node.has(2):
        return None
    require(node.input(2).shape == node.output.shape[1:2], "its bias is not one value for each channel")
    return node.value(2, dtype="f32")


@dataclass(frozen=True)
class _Phase:
    """The results along one axis that agree modulo the stride: a plain convolution of some `taps`."""

    first: int
    count: int
    taps: list[int]
    inputs: range
    slide: Slide


def _phases(forward: Slide, inputs: int) -> list[_Phase]:
    """`forward` slides over the result, and its `before` may be negative."""
    phases, stride = [], forward.stride
    spacing = forward.dilation // math.gcd(stride, forward.dilation)
    for first in range(min(stride, forward.size)):
        count = len(range(first, forward.size, stride))
        reach = {tap: first + forward.before - tap * forward.dilation for tap in range(forward.kernel)}
        taps = [tap for tap in reversed(reach) if reach[tap] % stride == 0]
        start, end = (reach[taps[0]] // stride, reach[taps[-1]] // stride + count) if taps else (0, 0)
        read = range(max(start, 0), min(end, inputs))
        slide = Slide(len(read), len(taps), 1, spacing, read.start - start, end - read.stop)
        phases.append(_Phase(first, count, taps, read, slide))
    return phases


def _forward_slides(node: Node) -> list[Slide]:
    slides = declared_slides(node, node.output.shape[2:], node.input(1).shape[2:])
    mode, extras = auto_pad(node), node.attribute("output_padding") or (0,) * len(slides)
    if not mode.startswith("SAME") and not node.attribute("output_shape"):
        return slides
    if any(extras) and not node.attribute("output_shape"):
        raise Unrunnable("ONNX and ONNX Runtime disagree on auto_pad with output_padding; state its pads")
    cropped = []
    for slide, inputs, extra in zip(slides, node.input(0).shape[2:], extras, strict=True):
        total = (inputs - 1) * slide.stride + slide.span + extra - slide.size
        supported(total >= 0 or mode == "NOTSET", "its auto_pad asks for negative padding")
        total = max(total, 0)
        cropped.append(replace(slide, before=total // 2 if mode == "SAME_UPPER" else total - total // 2))
    return cropped


def _transposed_weights(node: Node) -> Value:
    """From C x (O / groups) x KH x KW to KH x KW x (C / groups) x O."""
    e, (channels, outputs, *kernel), groups = node.builder, node.input(1).shape, node.attribute("group", 1)
    require(
        channels == node.input(0).shape[1] and channels % groups == 0,
        f"weights of {node.input(1).shape} in {groups} groups do not fit its input",
    )
    grouped = e.reshape(node.narrow(1), (groups, channels // groups, outputs, math.prod(kernel)))
    shape = (*[1, *kernel][-2:], channels // groups, groups * outputs)
    return e.reshape(layout.transpose(e, grouped, (3, 1, 0, 2)), shape)


def _conv_transpose(node: Node) -> Held:
    """Phase by phase, so that no inserted zero is multiplied."""
    e, x, w, bias, dtype = (
        node.builder,
        _image(node),
        _transposed_weights(node),
        _bias(node),
        node.result_type(),
    )
    rows, columns = rows_and_columns(_forward_slides(node))
    supported(rows.stride * columns.stride <= _MOST_PHASES, f"its strides make over {_MOST_PHASES} phases")
    shape = (x.shape[0], rows.size, columns.size, w.shape[3])
    image, row, pixel, _ = dense_strides(shape)
    parts = []
    for down, across in product(_phases(rows, x.shape[1]), _phases(columns, x.shape[2])):
        if down.inputs and across.inputs:
            kernel = layout.take(e, layout.take(e, w, 0, down.taps), 1, across.taps)
            source = layout.select(e, x, [range(shape[0]), down.inputs, across.inputs, range(x.shape[3])])
            part = conv2d(e, source, kernel, down.slide, across.slide, bias, dtype, finite=True)
        else:
            untouched = cast(e, bias, dtype) if bias else constant(e, [0], dtype)
            part = layout.broadcast(e, untouched, (shape[0], down.count, across.count, shape[3]))
        parts.append((part, down.first * row + across.first * pixel))
    node.macs = node.input(0).elements * math.prod(node.input(1).shape[1:])
    result = layout.assemble(e, shape, parts, (image, row * rows.stride, pixel * columns.stride, 1))
    return Held(result, channels_last(node.output.rank))


LOWERINGS = {
    "Conv": Lowering(convolve, CONV_ATTRIBUTES),
    "ConvTranspose": Lowering(_conv_transpose, (*CONV_ATTRIBUTES, "output_padding", "output_shape")),
}
