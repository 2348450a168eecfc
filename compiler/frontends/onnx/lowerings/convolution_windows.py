"""The windows of ONNX's convolutions and pools."""

from collections.abc import Sequence
from dataclasses import replace

from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import require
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
