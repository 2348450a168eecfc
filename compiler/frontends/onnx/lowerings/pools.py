"""Maximum, average and Lp pools, windowed or global."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce as fold

import numpy as np

from tilewright.compiler.frontends.groups.graph import REALS
from tilewright.compiler.frontends.onnx.axis_order import Held, channels_last
from tilewright.compiler.frontends.onnx.lowerings.convolution_windows import (
    WINDOW_ATTRIBUTES,
    as_image,
    auto_pad,
    padded_slides,
    rows_and_columns,
)
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import absolute, apply, cast, constant
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.pooling import pool
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.refusals import Unrunnable, require, supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.float_order import FOLD_PIECE
from tilewright.isa.pto.ir import Value

_ATTRIBUTES = (*WINDOW_ATTRIBUTES, "ceil_mode")
_MOST_TAPS = 1 << 22


def _taps(slide: Slide, positions: int) -> Array:
    """The index that each tap reads at each position. Those outside the axis are padding."""
    supported(positions * slide.kernel <= _MOST_TAPS, "its window is too large")
    return (
        np.add.outer(np.arange(positions) * slide.stride, np.arange(slide.kernel) * slide.dilation)
        - slide.before
    )


def _inside(slide: Slide, positions: int) -> Array:
    taps = _taps(slide, positions)
    return (taps >= 0) & (taps < slide.size)


def _declared(node: Node) -> list[tuple[Slide, int]]:
    """Each axis with its number of positions."""
    slides = padded_slides(node, node.attribute("kernel_shape"))
    if auto_pad(node) == "VALID" and node.attribute("ceil_mode") and any(s.span > s.kernel for s in slides):
        raise Unrunnable(
            "runtimes disagree on a dilated pool with auto_pad VALID and ceil_mode; state its pads"
        )
    return list(zip(slides, node.output.shape[2:], strict=True))


def _slides(node: Node) -> list[Slide]:
    """With the further padding that `ceil_mode` implies."""
    slides = []
    for slide, positions in _declared(node):
        if not _inside(slide, positions).any(axis=1).all():
            raise Unrunnable("one of its windows lies wholly in the padding, on which runtimes disagree")
        after = (positions - 1) * slide.stride + slide.span - slide.before - slide.size
        slides.append(replace(slide, after=max(after, 0)).simplified())
        require(slides[-1].positions == positions, "its window does not fit its input")
    return slides


def _fold_windows(node: Node, kind: str, x: Value) -> Value:
    """`x` is channels last, and `kind` is sum or max."""
    e, slides = node.builder, _slides(node)
    is_plain = len(slides) <= 2 and all(slide.dilation == 1 for slide in slides)
    if is_plain and math.prod(slide.kernel for slide in slides) <= FOLD_PIECE:
        folded = pool(e, f"pool_{kind}", as_image(node, x), *rows_and_columns(slides))
        return e.reshape(folded, (x.shape[0], *node.output.shape[2:], x.shape[-1]))
    for axis, slide in enumerate(slides, 1):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        lines = e.reshape(x, (1, math.prod(before), slide.size, math.prod(after)))
        x = e.reshape(_fold_lines(e, kind, lines, slide), (*before, slide.positions, *after))
    return x


def _fold_lines(e: Emitter, kind: str, x: Value, slide: Slide) -> Value:
    if slide.kernel == slide.size and slide.positions == 1 and not slide.before and x.dtype in REALS:
        return reduce(e, kind, x, [2])
    if slide.dilation == 1:
        return pool(e, f"pool_{kind}", x, Slide(x.shape[1], 1), slide)
    taps, inside = _taps(slide, slide.positions), _inside(slide, slide.positions)
    if kind == "sum":
        x, taps = (
            layout.pad(e, x, [(0, 0), (0, 0), (slide.before, slide.after), (0, 0)], 0),
            taps + slide.before,
        )
    else:
        # A tap in the padding reads another of its window instead, which changes no maximum.
        taps = np.where(inside, taps, np.where(inside, taps, 0).max(axis=1, keepdims=True))
    name = "fadd" if kind == "sum" else "fmax" if x.dtype in REALS else "max"
    return fold(lambda a, b: e.elementwise(name, a, b), [layout.take(e, x, 2, list(tap)) for tap in taps.T])


def _max_pool(node: Node) -> Held:
    supported(len(node.outputs) == 1, "it gives the indices of its maxima")
    order = channels_last(node.output.rank)
    return Held(_fold_windows(node, "max", node.value(0, order)), order)


def _average_pool(node: Node) -> Held:
    e, order = node.builder, channels_last(node.output.rank)
    sums = _fold_windows(node, "sum", cast(e, node.value(0, order), "f32"))
    counts = np.ones(1)
    for slide, positions in _declared(node):
        if node.attribute("count_include_pad", 0):
            # What `ceil_mode` adds beyond the declared padding never counts.
            slide = replace(slide, size=slide.before + slide.size + slide.after, before=0)
            if slide.dilation > 1 and not _inside(slide, positions).all():
                raise Unrunnable(
                    "ONNX and ONNX Runtime disagree on count_include_pad for a dilated window that "
                    "ceil_mode pushes past the padding; state that padding in pads"
                )
        covered = _inside(slide, positions).sum(axis=1)
        counts = np.multiply.outer(counts, covered if np.ptp(covered) else covered[:1])
    divisor = constant(e, counts[..., None]) if counts.size > 1 else float(counts.flat[0])
    return Held(apply(e, "fdiv", sums, divisor, node.result_type()), order)


def _powers(node: Node, x: Value) -> Value:
    e, p = node.builder, node.attribute("p", 2)
    require(p > 0, f"its p is {p}, which is not positive")
    if p == 2:
        return apply(e, "fmul", x, x, "f32")
    return _raised(e, absolute(e, x), p, "f32")


def _raised(e: Emitter, x: Value, power: float, dtype: str) -> Value:
    """`x` is not negative."""
    if power == 1:
        return cast(e, x, dtype)
    if power == 0.5:
        return apply(e, "fsqrt", x, None, dtype)
    return apply(e, "fexp", apply(e, "fmul", apply(e, "flog", x, None, "f32"), float(power)), None, dtype)


def _root(node: Node, sums: Value) -> Value:
    return _raised(node.builder, sums, 1 / node.attribute("p", 2), node.result_type())


def _lp_pool(node: Node) -> Held:
    order = channels_last(node.output.rank)
    return Held(_root(node, _fold_windows(node, "sum", _powers(node, node.value(0, order)))), order)


def _spatial(order: Sequence[int]) -> list[int]:
    return [at for at, axis in enumerate(order) if axis > 1]


def _global_pool(node: Node) -> Held:
    x, kind = node.held(0), "max" if node.operator.op == "GlobalMaxPool" else "mean"
    return Held(reduce(node.builder, kind, x.value, _spatial(x.order), node.result_type()), x.order)


def _global_lp_pool(node: Node) -> Held:
    x = node.held(0)
    return Held(_root(node, reduce(node.builder, "sum", _powers(node, x.value), _spatial(x.order))), x.order)


LOWERINGS = {
    "MaxPool": Lowering(_max_pool, (*_ATTRIBUTES, "storage_order")),
    "AveragePool": Lowering(_average_pool, (*_ATTRIBUTES, "count_include_pad")),
    "LpPool": Lowering(_lp_pool, (*_ATTRIBUTES, "p")),
    "GlobalMaxPool": Lowering(_global_pool),
    "GlobalAveragePool": Lowering(_global_pool),
    "GlobalLpPool": Lowering(_global_lp_pool, ("p",)),
}
