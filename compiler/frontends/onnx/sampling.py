"""Where Resize samples its input.

Sizes and nearest pixels turn on the last bit of an f32 product, so ONNX Runtime is asked for them.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.compiler.frontends.groups.graph import Operator, Tensor
from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.types import tensor_of
from tilewright.compiler.refusals import Malformed, resolve_axis, supported
from tilewright.isa.dtypes import Array

ATTRIBUTES = """antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside
    extrapolation_value keep_aspect_ratio_policy mode nearest_mode""".split()
_SCALES, _SIZES = 2, 3


class Sampling:
    """`scales` has the result's pixels for each of the input's, by axis, unless that is 1."""

    def __init__(self, operator: Operator, tensors: Mapping[str, Tensor], opset: int) -> None:
        self._attributes, self._opset = operator.attributes, opset
        self._shape = shape = tensors[operator.inputs[0]].shape
        self._axes = [resolve_axis(a, len(shape)) for a in self._attributes.get("axes", range(len(shape)))]
        given = {at: tensors[name] for at, name in enumerate(operator.inputs) if name and at >= _SCALES}
        self._place = _SIZES if _SIZES in given and given[_SIZES].elements else _SCALES
        data = given[self._place].data if self._place in given else None
        if data is None or data.shape != (len(self._axes),):
            raise Malformed(f"it needs {len(self._axes)} scales or sizes")
        self._data, scales = data, data.tolist()
        if self._place == _SIZES:
            scales = [size / shape[axis] for axis, size in zip(self._axes, scales, strict=True)]
            policy = self._attributes.get("keep_aspect_ratio_policy", "stretch")
            if policy != "stretch":
                scales = [min(scales) if policy == "not_larger" else max(scales)] * len(scales)
        self.scales = {axis: scale for axis, scale in zip(self._axes, scales, strict=True) if scale != 1}

    @property
    def _mode(self) -> str:
        return str(self._attributes.get("coordinate_transformation_mode", "half_pixel"))

    @property
    def crops(self) -> bool:
        return self._mode == "tf_crop_and_resize"

    def result_shape(self) -> tuple[int, ...]:
        nearest = self.nearest()
        return tuple(len(nearest.get(axis, range(size))) for axis, size in enumerate(self._shape))

    def nearest(self) -> dict[int, Array]:
        """By axis, the entry of the input that each result takes. Found by resizing the entries' numbers."""
        if not self.scales:
            return {}
        shape = [size if axis in self.scales else 1 for axis, size in enumerate(self._shape)]
        numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        data = np.where([axis in self.scales for axis in self._axes], self._data, 1).astype(self._data.dtype)
        kept = ["axes", "keep_aspect_ratio_policy"]
        kept += ["nearest_mode"] * (self._attributes.get("mode", "nearest") == "nearest")
        attributes = {name: value for name, value in self._attributes.items() if name in kept}
        attributes["coordinate_transformation_mode"] = "half_pixel" if self.crops else self._mode
        names = ("x", "none", "none", "data") if self._place == _SIZES else ("x", "none", "data")
        inputs = [tensor_of("x", numbers), tensor_of("none", np.zeros(0, "f4")), tensor_of("data", data)]
        (result,) = standard.fold(Operator("Resize", names, ("y",), attributes), inputs, [None], self._opset)
        assert result.data is not None
        if not result.elements:
            return {axis: np.zeros(result.shape[axis], np.int64) for axis in self.scales}
        return {axis: np.unravel_index(_edge(result.data, axis), shape)[axis] for axis in self.scales}

    def places(self, axis: int, count: int) -> Array:
        """Where each of an interpolation's `count` results lies among the entries of the input."""
        size, scale, at = self._shape[axis], self.scales[axis], np.arange(count)
        supported(not self.crops, "the accelerator does not crop as it resizes")
        centred = (at + 0.5) / scale - 0.5
        places: dict[str, Array] = {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + (size - count / scale) / 2,
            "pytorch_half_pixel": centred * (count > 1),
            "tf_half_pixel_for_nn": centred + 0.5,
            "align_corners": at * (size - 1) / max(count - 1, 1),
            "asymmetric": at / scale,
        }
        if self._mode not in places:
            raise Malformed(f"its coordinate_transformation_mode '{self._mode}' is unknown")
        # A place on a pixel must not take its neighbour too.
        return np.round(places[self._mode], 9)

    def interpolated_axes(self, result_shape: Sequence[int]) -> list[int]:
        """Whatever the scales, ONNX Runtime copies an input whose shape stays; when it filters, an axis."""
        changed = [axis for axis in self.scales if result_shape[axis] != self._shape[axis]]
        return list(self.scales) if changed and not self._attributes.get("antialias") else changed


def _edge(array: Array, axis: int) -> Array:
    return np.asarray(array[tuple(slice(None) if at == axis else 0 for at in range(array.ndim))])
