"""The builder's operators that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.compiler.tflite import schema
from tilewright.fuzz.networks.builder.base import Base, Shape
from tilewright.isa.dtypes import DTYPES

if TYPE_CHECKING:
    from tilewright.fuzz.networks.builder.model import Handle


class Moves(Base):
    def reshape(self, shape: Shape) -> Handle:
        return self.move("RESHAPE", np.empty(self.shape, bool).reshape(shape).shape, shape)

    def transpose(self, order: Shape) -> Handle:
        return self.move("TRANSPOSE", [self.shape[axis] for axis in order], order)

    def pad(self, margins: Sequence[Shape], value: int | None = None) -> Handle:
        shape = [size + sum(margin) for size, margin in zip(self.shape, margins, strict=True)]
        if value is None:
            return self.move("PAD", shape, margins)
        fill = self.builder.constant(np.array([value], DTYPES[self.dtype]), self.scale, self.zero)
        return self.move("PADV2", shape, margins, fill)

    def slice(self, starts: Shape, sizes: Shape) -> Handle:
        axes = zip(self.shape, starts, sizes, strict=True)
        return self.move(
            "SLICE", [whole - at if size == -1 else size for whole, at, size in axes], starts, sizes
        )

    def __getitem__(self, key: Any) -> Handle:
        """A STRIDED_SLICE, with the masks that NumPy's notation implies."""
        key = key if isinstance(key, tuple) else (key,)
        masks = dict.fromkeys(
            ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0
        )
        bounds = []
        for at, entry in enumerate(key):
            if isinstance(entry, slice):
                masks["begin_mask"] |= (entry.start is None) << at
                masks["end_mask"] |= (entry.stop is None) << at
                bounds.append((entry.start or 0, entry.stop or 0, entry.step or 1))
            elif entry is None or entry is Ellipsis:
                masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= 1 << at
                bounds.append((0, 0, 1))
            else:
                masks["shrink_axis_mask"] |= 1 << at
                bounds.append((entry, entry + 1, 1))
        return self.move(
            "STRIDED_SLICE", np.empty(self.shape, bool)[key].shape, *zip(*bounds, strict=True), **masks
        )

    def concatenate(self, *others: Handle, axis: int) -> Handle:
        shape = np.concatenate([np.empty(x.shape, bool) for x in (self, *others)], axis).shape
        return self.move("CONCATENATION", shape, *others, axis=axis)

    def pack(self, *others: Handle, axis: int) -> Handle:
        shape = np.stack([np.empty(x.shape, bool) for x in (self, *others)], axis).shape
        return self.move("PACK", shape, *others, axis=axis, values_count=1 + len(others))

    def unpack(self, axis: int) -> list[Handle]:
        results = [self.like(np.delete(self.shape, axis).tolist()) for _ in range(self.shape[axis])]
        return self.builder.operator("UNPACK", [self], results, {"axis": axis, "num": len(results)})

    def split(self, parts: int | Shape, axis: int) -> list[Handle]:
        """Into a number of equal parts, or by a list of sizes of which one may be -1."""
        cuts: int | Shape
        if isinstance(parts, int):
            name, inputs, cuts = "SPLIT", [axis, self], parts
        else:
            sizes = [self.shape[axis] - sum(parts) - 1 if size == -1 else size for size in parts]
            name, inputs, cuts = "SPLIT_V", [self, parts, axis], np.cumsum(sizes)[:-1].tolist()
        results = [self.like(part.shape) for part in np.split(np.empty(self.shape, bool), cuts, axis)]
        return self.builder.operator(name, inputs, results, {"num_splits": len(results)})

    def gather(self, indices: Shape, axis: int) -> Handle:
        return self.move("GATHER", np.empty(self.shape, bool).take(indices, axis).shape, indices, axis=axis)

    def resize(
        self, size: Shape, *, bilinear: bool = False, align_corners: bool = False, half_pixel: bool = False
    ) -> Handle:
        name = "RESIZE_BILINEAR" if bilinear else "RESIZE_NEAREST_NEIGHBOR"
        shape = (self.shape[0], *size, self.shape[3])
        return self.move(name, shape, size, align_corners=align_corners, half_pixel_centers=half_pixel)

    def shape_of(self) -> Handle:
        result = self.builder.tensor((len(self.shape),), "i32")
        return self.builder.operator("SHAPE", [self], result, {"out_type": schema.TYPE_CODES["i32"]})
