"""Operations that rearrange a tile."""

import numpy as np

from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.tile_numbers import element
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.im2col import Im2col


def _window(call: Call, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(first, first + size) for first, size in zip(call.attributes["at"], shape, strict=True))


def _filled(call: Call, shape: tuple[int, ...], key: str) -> Array:
    return np.full(shape, element(call.attributes[key], call["a"].dtype))


def _insert(call: Call) -> Array:
    result = call["old"].copy()
    result[_window(call, call["a"].shape)] = call["a"]
    return result


def _fill_padding(call: Call) -> Array:
    result = _filled(call, call.type.shape, "scalar")
    result[tuple(map(slice, call["a"].shape))] = call["a"]
    return result


def _image_to_columns(call: Call) -> Array:
    matrix = Im2col.of(call.attributes)
    (groups, height, width, lanes), (top, left, _, _) = matrix.map[2:], matrix.padding
    padded = _filled(call, matrix.padded, "pad_value")
    is_real = np.arange(groups * lanes).reshape(groups, 1, 1, lanes) < call.attributes["channels"]
    inside = padded[:, :, top : top + height, left : left + width]
    np.copyto(inside, call["a"].reshape(inside.shape), where=is_real)
    rows, columns = (
        np.dot(strides, np.unravel_index(np.arange(part.start, part.stop), axes))
        for part, axes, strides in zip(
            _window(call, call.type.shape),
            (matrix.rows, matrix.columns),
            (matrix.strides[:3], matrix.strides[3:]),
            strict=True,
        )
    )
    return padded.take(rows[:, None] + columns)


SEMANTICS: dict[str, Semantics] = {
    "TMOV": lambda call: call["a"],
    "TTRANS": lambda call: call["a"].T.copy(),
    "TCONCAT": lambda call: np.concatenate([call["a"], call["b"]], axis=1),
    "TEXTRACT": lambda call: call["a"][_window(call, call.type.shape)].copy(),
    "TINSERT": _insert,
    "TFILLPAD": _fill_padding,
    "TIMG2COL": _image_to_columns,
}
