"""Resize, one axis at a time: each result is one entry of the input, or a weighted sum of a few."""

import math

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.operands import float_step, float_type, is_real
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.frontends.onnx.sampling import ATTRIBUTES, Sampling
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import require, supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value

_MOST_TAPS = 64
# `take` costs an instruction for each entry.
_LONGEST_AXIS = 1 << 16


def resize(node: Node) -> Held:
    held, mode, shape = node.held(0), node.attribute("mode", "nearest"), node.output.shape
    require(mode in ("nearest", "linear", "cubic"), f"its mode '{mode}' is unknown")
    supported(mode == "nearest" or is_real(node), "the accelerator interpolates only floats")
    x, sampling = held.value, Sampling(node.operator, node.graph.tensors, node.opset)
    supported(not sampling.crops, "the accelerator does not crop as it resizes")
    supported(all(shape[axis] <= _LONGEST_AXIS for axis in sampling.scales), "its result is too long")
    nearest = sampling.nearest() if mode == "nearest" else {}
    for at, axis in reversed(list(enumerate(held.order))):
        if axis in nearest:
            x = _taken(node, x, at, nearest[axis])
        elif axis in sampling.interpolated_axes(shape):
            x = _interpolated(node, x, at, sampling.places(axis, shape[axis]), sampling.scales[axis])
    return Held(
        x if mode == "nearest" else floats.cast(node.builder, x, float_type(node, [held.value])), held.order
    )


def _taken(node: Node, x: Value, axis: int, places: Array) -> Value:
    e, size = node.builder, x.shape[axis]
    indices, repeats = np.clip(places, 0, size - 1).astype(np.int64), len(places) // size
    if not np.array_equal(indices, np.repeat(np.arange(size), repeats)):
        return layout.take(e, x, axis, indices.tolist())
    outer, inner = math.prod(x.shape[: axis + 1]), math.prod(x.shape[axis + 1 :])
    repeated = layout.broadcast(e, e.reshape(x, (outer, 1, inner)), (outer, repeats, inner))
    return e.reshape(repeated, (*x.shape[:axis], len(indices), *x.shape[axis + 1 :]))


def _interpolated(node: Node, x: Value, axis: int, places: Array, scale: float) -> Value:
    step, is_cubic = float_step(node), node.attribute("mode") == "cubic"
    squeeze = min(scale, 1.0) if node.attribute("antialias") else 1.0
    reach = math.ceil((2 if is_cubic else 1) / squeeze)
    supported(2 * reach <= _MOST_TAPS, f"its filter has {2 * reach} taps")
    taps = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
    distances = np.abs(taps - places) * squeeze
    weights = (
        _cubic(distances, node.attribute("cubic_coeff_a", -0.75))
        if is_cubic
        else np.maximum(1 - distances, 0)
    )
    if node.attribute("exclude_outside"):
        weights = weights * ((taps >= 0) & (taps < x.shape[axis]))
    weights = weights / weights.sum(axis=0)
    shape, total = [-1 if at == axis else 1 for at in range(len(x.shape))], None
    for tap, weight in zip(taps, weights, strict=True):
        if weight.any():
            term = step(
                "fmul", _taken(node, x, axis, tap), floats.constant(node.builder, weight.reshape(shape))
            )
            total = term if total is None else step("fadd", total, term)
    assert total is not None
    return total


def _cubic(d: Array, a: float) -> Array:
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


LOWERINGS = {"Resize": Lowering(resize, ATTRIBUTES)}
