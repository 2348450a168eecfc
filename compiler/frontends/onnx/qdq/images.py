"""The input of a quantised operator that slides a window."""

from tilewright.compiler.frontends.onnx.axis_order import channels_last
from tilewright.compiler.frontends.onnx.lowerings.convolution_windows import as_image
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.refusals import supported
from tilewright.isa.pto.ir import Value


def image(node: Node) -> Value:
    rank = node.input(0).rank
    supported(rank in (3, 4), "the accelerator's windows have one or two axes")
    return as_image(node, node.value(0, channels_last(rank)))
