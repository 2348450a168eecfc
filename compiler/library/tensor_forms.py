"""What the rules of several tensor operations share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import FLOATS, Op, Value, dense_strides
from tilewright.isa.pto.operand_checks import IMAGE_AXES
from tilewright.isa.pto.scalars import Number, weighted_sum

_MOST_PADDING = 1 << 22


def on_floats(e: Emitter, op: Op) -> bool:
    """Whether the operation works on floats. On a machine without them, it then goes to the host."""
    if found := any(value.type.dtype in FLOATS for value in (*op.operands.values(), *op.results)):
        e.need_floats()
    return found


def walk_of(e: Emitter, x: Value) -> tuple[Value, int, tuple[int, ...]]:
    """The tensor, offset and strides that give `x`. Reading those spares a view its copy."""
    if (op := e.maker(x)) and op.name == "view":
        return op.operands["x"], op.attributes["offset"], op.attributes["strides"]
    return x, 0, dense_strides(x.shape)


def transposed(e: Emitter, x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    source, offset, strides = walk_of(e, x)
    return e.read(source, [x.shape[axis] for axis in order], offset, [strides[axis] for axis in order])


def to_nhwc(e: Emitter, op: Op, x: Value) -> Value:
    return transposed(e, x, IMAGE_AXES[op.operands["x"].type.layout])


def from_nhwc(e: Emitter, op: Op, image: Value) -> Value:
    return transposed(e, image, np.argsort(IMAGE_AXES[op.result.type.layout]).tolist())


def slides(op: Op, x: Value, kernel: Sequence[int]) -> tuple[Slide, Slide]:
    """Down and across the NHWC image `x`."""
    given, dilation = op.attributes, op.attributes.get("dilation", (1, 1))
    rows, columns = (
        Slide(x.shape[1 + i], kernel[i], given["stride"][i], dilation[i], *given["padding"][i::2])
        for i in range(2)
    )
    return rows.simplified(), columns.simplified()


def tap_reader(
    e: Emitter, x: Value, rows: Slide, columns: Slide, fill: int, depth: int = 1
) -> Callable[..., Value]:
    """Gives, for a tap's row and column, its element of each window; and one channel in every `depth`."""
    height, width = (slide.before + slide.size + slide.after for slide in (rows, columns))
    if x.shape[0] * height * width * x.shape[3] > 4 * x.type.elements + _MOST_PADDING:
        raise InputError("a padded copy of the image would be too large")
    x = layout.pad(e, x, [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)], fill)
    image, row, pixel, _ = dense_strides(x.shape)
    shape = (x.shape[0], rows.positions, columns.positions, x.shape[3] // depth)

    def read(ky: Number, kx: Number, channel: Number = 0) -> Value:
        offset = weighted_sum((ky, row * rows.dilation), (kx, pixel * columns.dilation), (channel, 1))
        return e.read(x, shape, offset, (image, row * rows.stride, pixel * columns.stride, depth))

    return read


def fold_in_loops(
    e: Emitter, name: str, total: Value, counts: Sequence[int], term: Callable[..., Value]
) -> Value:
    """Combines the variable `total` with `term(*index)`, for each index of a nest of hardware loops."""
    with ExitStack() as loops:
        index = [loops.enter_context(e.loop(count)) if count > 1 else 0 for count in counts]
        e.write(e.elementwise(name, term(*index), total), total)
    return e.settle(total)
