"""Tiles for element-wise stages and pools."""

import math

from tilewright.compiler.tiling.boxes import WindowAxis, boxes, even_size, innermost_first
from tilewright.compiler.tiling.builder import StageBuilder
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.operations import tile_name

#: Within every count field.
MOST_ELEMENTS = 1 << 15
# Large enough to hide an instruction's start, small enough that the first load and last store are short.
_STREAMING_BYTES = 1 << 13


def tile_elements(builder: StageBuilder, bytes_per_element: int) -> int:
    """How many elements a tile gets when each needs that much space of its own."""
    if not bytes_per_element:
        return MOST_ELEMENTS
    return max(min(builder.budget // 2, _STREAMING_BYTES) // bytes_per_element, 1)


def tile_elementwise(builder: StageBuilder) -> None:
    shape = builder.stage.result.shape
    for box in boxes(shape, innermost_first(shape, tile_elements(builder, builder.ending().held))):
        builder.finish(box)


def tile_pool(builder: StageBuilder) -> None:
    op = builder.stage.ops[0]
    x, window, stride, padding = (
        op.operands["x"],
        *(op.attributes[key] for key in ("window", "stride", "padding")),
    )
    axes = [WindowAxis(x.shape[1 + i], stride[i], 1, padding[i]) for i in range(2)]
    input_bytes = 0 if builder.is_resident(x) else item_bytes(x.dtype)
    held = builder.ending().held

    def space(sizes: list[int]) -> int:
        inputs = math.prod(axes[i].most_inputs(sizes[1 + i], window[i]) for i in range(2))
        return (inputs * input_bytes + sizes[1] * sizes[2] * held) * sizes[3]

    sizes = [1, *(even_size(length, MOST_ELEMENTS) for length in op.result.shape[1:])]
    for axis in (1, 2, 3):
        # Only rows are cut for the sake of streaming; narrower tiles would waste the bus.
        limit = builder.budget // 2 if axis > 1 else min(builder.budget // 2, 2 * _STREAMING_BYTES)
        while sizes[axis] > 1 and space(sizes) > limit:
            sizes[axis] = even_size(op.result.shape[axis], sizes[axis] * 3 // 4)
    if space(sizes) > builder.budget:
        raise builder.does_not_fit()

    for box in boxes(op.result.shape, tuple(sizes)):
        (rows, top), (columns, left) = (axes[i].inputs(box[1 + i], range(window[i])) for i in range(2))
        tile = builder.load("x", builder.region(x, (box[0], rows, columns, box[3])), op.layer)
        attributes = {"window": window, "stride": stride, "padding": (top, left)}
        builder.finish(
            box,
            builder.emit(tile_name(op), builder.region(op.result, box), {"x": tile}, attributes, op.layer),
        )
