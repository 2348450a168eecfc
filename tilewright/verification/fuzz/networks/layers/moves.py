"""Random layers that only move elements."""

from typing import Any

import numpy as np

from tilewright.verification.fuzz.networks.builder import Handle
from tilewright.verification.fuzz.networks.draw import LayerDraw


def rearrangement(x: Handle, draw: LayerDraw) -> Handle | None:
    choice, rank = draw.number(0, 4), len(x.shape)
    if choice == 0:
        return x.reshape(
            draw.choice(
                ((-1,), (1, -1), (-1, x.shape[-1]), (1, x.shape[-1], -1, x.shape[0] if rank > 1 else 1))
            )
        )
    if choice == 1 and rank < 4:
        axis = draw.number(-rank - 1, rank)
        return x.move("EXPAND_DIMS", np.expand_dims(np.empty(x.shape), axis).shape, axis)
    if choice == 2 and max(x.shape) > 1:
        return x.move("SQUEEZE", [size for size in x.shape if size > 1], squeeze_dims=[])
    return x.transpose(draw.rng.permutation(rank).tolist())


def padding(x: Handle, draw: LayerDraw) -> Handle | None:
    margins = [draw.pair((0, 0, 0, 1, 1, 2, 3)) for _ in x.shape]
    return x.pad(margins, draw.number(0, 127) if draw.chance() else None)


def join(x: Handle, draw: LayerDraw) -> Handle | None:
    axis, count = draw.axis(x), draw.number(1, 3)
    if len(x.shape) < 4 and draw.chance():
        return x.pack(
            *(draw.partner(x, x.shape, scale=x.scale, zero=x.zero) for _ in range(count)), axis=axis
        )
    others = []
    for _ in range(count):
        shape = list(x.shape)
        shape[axis] = draw.number(1, 6)
        branch = draw.earlier(x, alike=True, but_for=axis)
        others.append(
            branch or (x if draw.chance(0.2) else draw.partner(x, shape, scale=x.scale, zero=x.zero))
        )
    return x.concatenate(*others, axis=axis)


def split(x: Handle, draw: LayerDraw) -> list[Handle]:
    axis = draw.axis(x)
    size = x.shape[axis]
    if size <= 4 and len(x.shape) > 1 and draw.chance():
        return x.unpack(axis)
    if size > 1 and draw.chance():
        return x.split([draw.number(1, size - 1), -1], axis)
    return x.split(draw.choice([parts for parts in range(1, 5) if size % parts == 0]), axis)


def part(x: Handle, draw: LayerDraw) -> Handle | None:
    if draw.chance(0.2):
        axis = draw.axis(x)
        return x.gather([draw.number(0, x.shape[axis] - 1) for _ in range(draw.number(1, 5))], axis)
    if draw.chance(0.3):
        starts = [draw.number(0, size // 2) for size in x.shape]
        return x.slice(
            starts, [draw.choice((-1, draw.number(1, n - at))) for n, at in zip(x.shape, starts, strict=True)]
        )
    key: list[Any] = []
    for size in x.shape:
        start, stop = (draw.number(-size - 2, size + 2) if draw.chance(0.4) else None for _ in range(2))
        entry = slice(start, stop, draw.choice((1, 1, 1, 2, 3, -1, -1, -2)))
        key.append(draw.number(-size, size - 1) if draw.chance(0.15) else entry)
    if draw.chance(0.3):
        key = key[: draw.number(1, len(key))] if draw.chance() else [..., *key[draw.number(1, len(key)) :]]
    if len(x.shape) < 4 and draw.chance(0.2):
        key.insert(draw.number(0, len(key)), None)
    y = x[tuple(key)]
    return y if y.shape else None


def resize(x: Handle, draw: LayerDraw) -> Handle | None:
    if len(x.shape) != 4:
        return None
    size = [
        draw.choice((n, 2 * n, 2 * n, 3 * n, draw.number(1, 14), draw.number(1, 14))) for n in x.shape[1:3]
    ]
    sampling = draw.choice(({}, {"align_corners": True}, {"half_pixel": True}))
    return x.resize(size, bilinear=x.dtype in ("i8", "f32") and draw.chance(), **sampling)
