"""Resize, one axis at a time: each result is one entry of the input, or a weighted sum of a few."""

import math
from collections.abc import Callable

import numpy as np

from tilewright.compiler.floats import elementwise as floats
from tilewright.compiler.onnx.held import Held
from tilewright.compiler.onnx.node import Node
from tilewright.compiler.onnx.operands import float_step, float_type, is_real
from tilewright.compiler.onnx.registry import Lowering
from tilewright.compiler.quantized import layout
from tilewright.compiler.refusals import Malformed, require, resolve_axis, supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value

_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_MOST_TAPS = 64
# `take` costs an instruction for each entry.
_LONGEST_AXIS = 1 << 16


def resize(node: Node) -> Held:
    held, mode = node.held(0), node.attribute("mode", "nearest")
    rounding = node.attribute("nearest_mode", "round_prefer_floor")
    require(mode in ("nearest", "linear", "cubic"), f"its mode '{mode}' is unknown")
    require(rounding in _NEAREST, f"its nearest_mode '{rounding}' is unknown")
    supported(mode == "nearest" or is_real(node), "the accelerator interpolates only floats")
    x, scales = held.value, _scales(node)
    for at, axis in reversed(list(enumerate(held.order))):
        if scales.get(axis, 1.0) != 1.0:
            supported(node.output.shape[axis] <= _LONGEST_AXIS, "its result is too long")
            places = _places(node, x.shape[at], node.output.shape[axis], scales[axis])
            if mode == "nearest":
                x = _taken(node, x, at, _NEAREST[rounding](places))
            else:
                x = _interpolated(node, x, at, places, scales[axis])
    return Held(
        x if mode == "nearest" else floats.cast(node.builder, x, float_type(node, [held.value])), held.order
    )


def _scales(node: Node) -> dict[int, float]:
    source = node.input(0)
    axes = [resolve_axis(axis, source.rank) for axis in node.attribute("axes", range(source.rank))]
    if not node.has(3) or not node.input(3).elements:
        return dict(zip(axes, node.constant(2, "scales").tolist(), strict=True))
    scales = [size / source.shape[axis] for axis, size in zip(axes, node.integers(3, "sizes"), strict=True)]
    policy = node.attribute("keep_aspect_ratio_policy", "stretch")
    if policy != "stretch":
        scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
    return dict(zip(axes, scales, strict=True))


def _places(node: Node, size: int, count: int, scale: float) -> Array:
    """Where each result lies among the entries of the input."""
    mode, at = node.attribute("coordinate_transformation_mode", "half_pixel"), np.arange(count)
    supported(mode != "tf_crop_and_resize", "the accelerator does not crop as it resizes")
    centred = (at + 0.5) / scale - 0.5
    places: dict[str, Array] = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + (size - count / scale) / 2,
        "pytorch_half_pixel": centred * (count > 1),
        "tf_half_pixel_for_nn": centred + 0.5,
        "align_corners": at * (size - 1) / max(count - 1, 1),
        "asymmetric": at / scale,
    }
    if mode not in places:
        raise Malformed(f"its coordinate_transformation_mode '{mode}' is unknown")
    # The standard's reference and ONNX Runtime then disagree on where the corners are.
    is_whole = math.isclose(size * scale, count, rel_tol=1e-6)
    supported(is_whole or mode != "align_corners", "it aligns the corners of a size that is not whole")
    # A tie must not depend on the last bit of the scale.
    return np.round(places[mode], 9)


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


_ATTRIBUTES = """antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside
    extrapolation_value keep_aspect_ratio_policy mode nearest_mode"""
LOWERINGS = {"Resize": Lowering(resize, _ATTRIBUTES.split())}
