"""Conv and ConvTranspose in floats, over up to three axes. Images stay channels last between layers."""

import math
from functools import partial

from tilewright.compiler.frontends.onnx.axis_order import Held, channels_last
from tilewright.compiler.frontends.onnx.lowerings.convolution_windows import (
    WINDOW_ATTRIBUTES,
    Window,
    as_image,
    forward_slides,
    kernel_order,
    rows_and_columns,
    transposed_kernel,
)
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats.convolution import conv2d
from tilewright.compiler.library.floats.elementwise import cast, constant
from tilewright.compiler.library.phases import by_phases
from tilewright.compiler.refusals import require
from tilewright.isa.pto.ir import Value

CONV_ATTRIBUTES = (*WINDOW_ATTRIBUTES, "group")


def convolve(node: Node, low: float = -math.inf, high: float = math.inf) -> Held:
    e, x, w = node.builder, _image(node), node.narrow(1, kernel_order(node))
    window = Window.of(node)
    operands = window.image(x, 0), window.kernel(w), *window.slides
    image = conv2d(e, *operands, _bias(node), node.result_type(), low, high, finite=True)
    return Held(image, channels_last(node.output.rank))


def _image(node: Node) -> Value:
    return node.narrow(0, channels_last(node.input(0).rank))


def _bias(node: Node) -> Value | None:
    if not node.has(2):
        return None
    require(node.input(2).shape == node.output.shape[1:2], "its bias is not one value for each channel")
    return node.value(2, dtype="f32")


def _conv_transpose(node: Node) -> Held:
    e, x, bias, dtype = node.builder, _image(node), _bias(node), node.result_type()
    w, slides = transposed_kernel(node, node.narrow(1)), rows_and_columns(forward_slides(node))
    convolve = partial(conv2d, e, bias=bias, dtype=dtype, finite=True)
    result = by_phases(
        e, as_image(node, x), w, *slides, convolve, lambda: cast(e, bias or constant(e, [0]), dtype)
    )
    return Held(result, channels_last(node.output.rank))


LOWERINGS = {
    "Conv": Lowering(convolve, CONV_ATTRIBUTES),
    "ConvTranspose": Lowering(_conv_transpose, (*CONV_ATTRIBUTES, "output_padding", "output_shape")),
}
