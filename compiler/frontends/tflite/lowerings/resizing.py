"""Image resizing."""

from tilewright.compiler.frontends.tflite.node import Lowering, Node
from tilewright.compiler.library.quantized import resize
from tilewright.compiler.refusals import require
from tilewright.isa.pto.ir import Value


def resize_nearest_neighbor(node: Node) -> Value:
    size = _new_size(node)
    return resize.nearest(node.builder, node.value(0), size, _sampling(node))


def resize_bilinear(node: Node) -> Value:
    size, sampling = bilinear_geometry(node)
    if node.same_type(("i8", "u8"), 0) == "u8":
        return resize.bilinear_as_floats(node.builder, node.value(0), size, sampling)
    return resize.bilinear(node.builder, node.value(0), size, sampling)


def bilinear_geometry(node: Node) -> tuple[tuple[int, int], resize.Sampling]:
    size, sampling = _new_size(node), _sampling(node)
    require(not all(sampling), "it both aligns corners and centres pixels")
    return size, sampling


def _sampling(node: Node) -> resize.Sampling:
    return resize.Sampling(bool(node.option("align_corners")), bool(node.option("half_pixel_centers")))


def _new_size(node: Node) -> tuple[int, int]:
    shape, size = node.input(0, rank=4).shape, node.integers(1, "new size")
    require(len(size) == 2, "its new size is not a height and a width")
    node.produces((shape[0], *size, shape[3]))
    return size[0], size[1]


LOWERINGS: dict[str, Lowering] = {
    "RESIZE_NEAREST_NEIGHBOR": resize_nearest_neighbor,
    "RESIZE_BILINEAR": resize_bilinear,
}
