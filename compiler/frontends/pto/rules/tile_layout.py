"""Operations that rearrange a tile, as strided copies."""

import math

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.frontends.pto.rules.tile_elementwise import element_bits
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.quantized import layout
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.im2col import Im2col
from tilewright.isa.pto.ir import Op, Value, dense_strides
from tilewright.isa.pto.scalars import Number, Scalar, combine, weighted_sum


def _filled(e: Emitter, shape: tuple[int, ...], dtype: str, number: Number | float) -> Value:
    return e.variable(shape, dtype, element_bits(e, number, dtype))


def _corner(at: tuple[Number, ...], within: Value) -> Number:
    return weighted_sum(*zip(at, dense_strides(within.shape), strict=True))


def _window(e: Emitter, x: Value, at: tuple[Number, ...], shape: tuple[int, ...]) -> Value:
    return e.read(x, shape, _corner(at, x), dense_strides(x.shape))


def _insert(e: Emitter, op: Op, operands: Operands) -> Value:
    result = e.copy(operands["old"])
    e.write(operands["a"], result, _corner(op.attributes["at"], result), dense_strides(result.shape))
    return e.settle(result)


def _fill_padding(e: Emitter, op: Op, operands: Operands) -> Value:
    a, shape = operands["a"], op.result.type.shape
    if shape == a.shape:
        return a
    result = _filled(e, shape, a.dtype, op.attributes["scalar"])
    e.write(a, result, 0, dense_strides(shape))
    return e.settle(result)


def _padded_map(e: Emitter, op: Op, a: Value, matrix: Im2col) -> Value:
    (groups, height, width, lanes), (top, left, _, _) = matrix.map[2:], matrix.padding
    whole, rest = divmod(op.attributes["channels"], lanes)
    if whole == groups and not any(matrix.padding):
        return a
    images, strides = matrix.padded[0], dense_strides(matrix.padded)
    own = dense_strides((images, groups, height, width, lanes))
    padded = _filled(e, matrix.padded, a.dtype, op.attributes["pad_value"])
    for first, count, channels in ((0, whole, lanes), (whole, 1, rest)):
        if count and channels:
            part = e.read(a, (images, count, height, width, channels), first * own[1], own)
            e.write(part, padded, first * strides[1] + top * strides[2] + left * strides[3], strides)
    return e.settle(padded)


def _image_to_columns(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into strided copies")
    matrix, shape, (row, column) = Im2col.of(op.attributes), op.result.type.shape, op.attributes["at"]
    padded, rows = _padded_map(e, op, operands["a"], matrix), list(matrix.rows)
    offset: Number = 0
    # Only the images, or the lines of a single image, that the window meets are unfolded.
    axis = 0 if rows[0] > 1 else 1
    run = math.prod(rows[axis + 1 :])
    if not isinstance(row, Scalar) or not any(factor % run for _, factor in row.terms):
        skipped = (row.constant if isinstance(row, Scalar) else row) % run
        offset = weighted_sum((combine("/", row, run), matrix.strides[axis]))
        rows[axis], row = min(ceil_div(skipped + shape[0], run), rows[axis]), skipped
    unfolded = e.read(padded, (*rows, *matrix.columns), offset, matrix.strides)
    return _window(e, e.reshape(unfolded, (math.prod(rows), matrix.shape[1])), (row, column), shape)


def transpose(e: Emitter, x: Value) -> Value:
    """A tile that was loaded is loaded again the other way, which leaves the vector unit free."""
    load = e.maker(x)
    if not load or load.name not in ("read", "view") or "at" in load.operands or min(x.shape) == 1:
        return layout.transpose(e, x, (1, 0))
    (source,), given = load.operands.values(), load.attributes
    return e.read(source, x.shape[::-1], given["offset"], given["strides"][::-1], x.dtype)


RULES: dict[str, Rule] = {
    "TMOV": lambda e, op, operands: operands["a"],
    "TTRANS": lambda e, op, operands: transpose(e, operands["a"]),
    "TCONCAT": lambda e, op, operands: layout.concatenate(e, [operands["a"], operands["b"]], 1),
    "TEXTRACT": lambda e, op, operands: _window(e, operands["a"], op.attributes["at"], op.result.type.shape),
    "TINSERT": _insert,
    "TFILLPAD": _fill_padding,
    "TIMG2COL": _image_to_columns,
}
COPIES = dict.fromkeys(RULES, True)
