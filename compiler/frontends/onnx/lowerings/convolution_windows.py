"""The windows of ONNX's convolutions and pools."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import Unrunnable, require, supported
from tilewright.isa.pto.ir import Value

WINDOW_ATTRIBUTES = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")


def auto_pad(node: Node) -> str:
    mode = node.attribute("auto_pad") or "NOTSET"
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"its auto_pad '{mode}' is unknown")
    return str(mode)


def declared_slides(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Slide]:
    """One for each spatial axis, padded by `pads` alone."""
    count = len(sizes)
    strides, dilations = (node.attribute(name) or (1,) * count for name in ("strides", "dilations"))
    pads = node.attribute("pads") or (0,) * 2 * count
    require(
        tuple(node.attribute("kernel_shape", kernel)) == tuple(kernel), "kernel_shape is not its weights'"
    )
    require(
        len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == count,
        f"its window does not have {count} axes",
    )
    require(min(pads) >= 0, "its pads are negative")
    require(auto_pad(node) == "NOTSET" or not any(pads), "it has both pads and auto_pad")
    return [Slide(sizes[i], kernel[i], strides[i], dilations[i], *pads[i::count]) for i in range(count)]


def padded_slides(node: Node, kernel: Sequence[int]) -> list[Slide]:
    slides, mode = declared_slides(node, node.input(0).shape[2:], kernel), auto_pad(node)
    if mode.startswith("SAME"):
        slides = [slide.padded_same() for slide in slides]
    if mode == "SAME_LOWER":
        slides = [replace(slide, before=slide.after, after=slide.before) for slide in slides]
    return slides


def as_image(node: Node, x: Value) -> Value:
    """Channels-last data with one spatial axis gets a height of 1."""
    return x if len(x.shape) == 4 else node.builder.reshape(x, (x.shape[0], 1, *x.shape[1:]))


def rows_and_columns(slides: Sequence[Slide]) -> tuple[Slide, Slide]:
    return slides[0] if len(slides) == 2 else Slide(1, 1), slides[-1]


def kernel_order(node: Node) -> tuple[int, ...]:
    """The taps, the inputs and the outputs."""
    return (*range(2, node.input(1).rank), 1, 0)


@dataclass(frozen=True)
class Window:
    """A convolution as one over rows and columns. The taps along a third axis become channels."""

    node: Node
    slides: tuple[Slide, Slide]
    depth: Slide | None

    @classmethod
    def of(cls, node: Node) -> "Window":
        """It sets the layer's MACs."""
        x, w, groups = node.input(0), node.input(1), node.attribute("group", 1)
        require(w.rank == x.rank, "its input and its weights differ in rank")
        supported(x.rank in (3, 4, 5), f"it slides over {x.rank - 2} axes, and the array over 1 to 3")
        require(
            x.shape[1] == w.shape[1] * groups and w.shape[0] % groups == 0,
            f"weights of {list(w.shape)} do not fit {x.shape[1]} channels in {groups} group(s)",
        )
        slides = padded_slides(node, w.shape[2:])
        positions = tuple(slide.positions for slide in slides)
        require(positions == node.output.shape[2:], "its kernel is larger than its input")
        node.macs = node.output.elements * math.prod(w.shape[1:])
        return cls(node, rows_and_columns(slides[-2:]), slides[0] if len(slides) == 3 else None)

    def image(self, x: Value, fill: int) -> Value:
        if self.depth is None:
            return as_image(self.node, x)
        return layout.depth_as_channels(
            self.node.builder, x, self.depth, self.node.attribute("group", 1), fill
        )

    def kernel(self, w: Value) -> Value:
        e = self.node.builder
        return layout.with_rank(e, w, 4) if self.depth is None else layout.depth_in_weights(e, w)


def forward_slides(node: Node) -> list[Slide]:
    """Those of the convolution that a ConvTranspose is the transpose of."""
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


def transposed_kernel(node: Node, w: Value) -> Value:
    """From C x (O / groups) x KH x KW to KH x KW x (C / groups) x O. It sets the layer's MACs."""
    e, x, groups = node.builder, node.input(0), node.attribute("group", 1)
    require(node.input(1).rank == x.rank, "its input and its weights differ in rank")
    supported(x.rank in (3, 4), f"it spreads over {x.rank - 2} axes, and the array over 1 or 2")
    channels, outputs, *kernel = node.input(1).shape
    require(
        channels == x.shape[1] and channels % groups == 0,
        f"weights of {list(node.input(1).shape)} in {groups} group(s) do not fit its input",
    )
    node.macs = x.elements * outputs * math.prod(kernel)
    grouped = e.reshape(w, (groups, channels // groups, outputs, math.prod(kernel)))
    shape = (*[1, *kernel][-2:], channels // groups, groups * outputs)
    return e.reshape(layout.transpose(e, grouped, (3, 1, 0, 2)), shape)
