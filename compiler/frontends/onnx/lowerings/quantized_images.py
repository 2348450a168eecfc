"""Quantised average pools and linear resizing."""

from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held, channels_last
from tilewright.compiler.frontends.onnx.lowerings.convolution_windows import (
    WINDOW_ATTRIBUTES,
    padded_slides,
    rows_and_columns,
)
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.qdq.encoding import BYTES
from tilewright.compiler.frontends.onnx.qdq.images import image
from tilewright.compiler.frontends.onnx.qdq.operands import common_order, operand, standing_for, target_of
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.frontends.onnx.sampling import ATTRIBUTES, Sampling
from tilewright.compiler.library.quantized import affine, layout
from tilewright.compiler.library.quantized.blending import Taps, on_array
from tilewright.compiler.library.quantized.matrix import Arithmetic
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import supported

# Two such weights and a difference of bytes fit 32 bits.
_WEIGHT_BITS = 11


def average_pool(node: Node) -> Held:
    x, shape = image(node), node.output.shape
    supported(max(node.attribute("dilations", (1,))) == 1, "it is dilated")
    stated = rows_and_columns(padded_slides(node, node.attribute("kernel_shape")))
    rows, columns = map(_with_positions, stated, (1, *shape[2:])[-2:])
    counts = [rows.coverage(), columns.coverage()]
    supported(min(map(min, counts)) > 0, "one of its windows is all padding")
    if node.attribute("count_include_pad"):
        # What ceil_mode adds beyond the stated padding does not count.
        counts = [
            replace(used, size=s.before + s.size + s.after, before=0, after=used.after - s.after).coverage()
            for s, used in zip(stated, (rows, columns), strict=True)
        ]
    source, divisors = standing_for(node, 0, x), np.outer(*counts)
    result = affine.average_pool(node.builder, source, rows, columns, divisors, target_of(node))
    return Held(result, channels_last(len(shape)))


def _with_positions(slide: Slide, positions: int) -> Slide:
    after = (positions - 1) * slide.stride + slide.span - slide.before - slide.size
    return replace(slide, after=max(slide.after, after))


def resize(node: Node) -> Held:
    """Nothing rounds until the end, so the axes separate."""
    e, before, after = node.builder, node.input(0).shape, node.output.shape
    sampling, order = Sampling(node.operator, node.graph.tensors, node.opset), common_order(node, 1)
    supported(node.attribute("mode") == "linear" and not sampling.crops, "it is cubic, or crops")
    supported(not node.attribute("antialias"), "it filters")
    supported(node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch", "it keeps the aspect ratio")
    axes = [axis for axis in reversed(order) if axis in sampling.interpolated_axes(after)]
    supported(len(axes) <= 2, "it resizes more than two axes")
    x = operand(node, 0, order)
    supported(x.value.dtype in BYTES, "its weights are too coarse for 16 bits")
    supported(x.scale <= 2 * target_of(node).scale, "its output scale is too fine for its weights")
    taps = {order.index(axis): _taps(sampling, axis, before[axis], after[axis]) for axis in axes}
    if len(order) == 4 and taps and taps.keys() <= {1, 2}:
        target, unmoved = (
            target_of(node),
            (Taps(np.arange(size), np.zeros(size, int), 0) for size in x.value.shape[1:3]),
        )
        factor = affine.factor(x.scale / 2 ** (_WEIGHT_BITS * len(taps)) / target.scale)
        ending = Arithmetic(
            x.zero, 0, None, (factor,), affine.ROUNDING, target.zero, target.bounds, target.dtype
        )
        if blended := on_array(
            e, x.value, [taps.get(at, same) for at, same in enumerate(unmoved, 1)], ending
        ):
            return Held(blended, order)
    for at, (lower, weights, _) in taps.items():
        weights = weights.reshape([-1 if place == at else 1 for place in range(len(order))])
        first, second = (
            rescale(e, layout.take(e, x.value, at, indices.tolist()), e.constant(share), a_zero=x.zero)
            for indices, share in (
                (lower, 2**_WEIGHT_BITS - weights),
                (np.minimum(lower + 1, before[order[at]] - 1), weights),
            )
        )
        x = affine.Affine(e.elementwise("add", first, second), x.scale / 2**_WEIGHT_BITS, 0)
    return Held(affine.requantize(e, x, target_of(node)), order)


def _taps(sampling: Sampling, axis: int, old: int, new: int) -> Taps:
    places = sampling.places(axis, new).clip(0, old - 1)
    lower = np.floor(places).astype(np.int64)
    return Taps(lower, np.rint((places - lower) * 2**_WEIGHT_BITS).astype(np.int32), _WEIGHT_BITS)


LOWERINGS = {
    "tw.QAveragePool": Lowering(average_pool, ("qdq", "ceil_mode", "count_include_pad", *WINDOW_ATTRIBUTES)),
    "tw.QResize": Lowering(resize, ("qdq", *ATTRIBUTES)),
}
