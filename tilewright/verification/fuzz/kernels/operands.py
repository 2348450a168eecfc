"""Finds operands among the values in sight, or makes them of new inputs."""

import base64
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import NUMBERS, Kind, Type, Value, dense_strides
from tilewright.isa.pto.layouts import pack
from tilewright.verification.fuzz.kernels.attributes import within
from tilewright.verification.fuzz.kernels.data import random_data
from tilewright.verification.fuzz.kernels.draft import Draft, Shape

_LAYOUTS = {2: ("col", "nz", "zn"), 3: ("col",), 4: ("nchw", "nhwc", "nc1hwc0")}


def any_value(d: Draft, kind: Kind, rank: int | None = None, dtypes: Sequence[str] = ()) -> Value:
    """Mostly a recent one, so that operations form chains."""
    kinds = ("tensor", "segment") if kind == "tensor" else (kind,)
    fitting = [
        value
        for value in d.values
        if value.type.kind in kinds
        and rank in (None, len(value.type.shape))
        and 0 < len(value.type.shape) <= 4
        and value.type.elements <= d.room
        and value.type.dtype in (dtypes or (*d.dtypes, "pred"))
    ]
    if fitting and d.chance(0.7):
        return d.rng.choice(fitting[-d.rng.choice((1, 3, 99)) :])
    rank = rank or d.rng.choice((1, 2, 2, 2, 3, 4) if kind == "tensor" else (2,) * 9 + (1, 3))
    layout = d.rng.choice(_LAYOUTS.get(rank, ("row",))) if d.chance(0.15) else "row"
    dtype = d.rng.choice([dtype for dtype in dtypes if dtype in d.dtypes] or d.dtypes)
    return new_value(d, Type(d.shape(rank), dtype, kind, layout))


def value_like(d: Draft, like: Value | Type, **changes: Any) -> Value:
    """Of that type but for the `changes`: one in sight, one converted from another type, or a new one."""
    kind = replace(like.type if isinstance(like, Value) else like, physical=None, pad=None, **changes)
    kind = replace(kind, kind="tensor") if kind.kind == "segment" else kind
    peers = [
        v
        for v in d.values
        if (v.type.kind, v.type.shape, v.type.layout) == (kind.kind, kind.shape, kind.layout)
    ]
    if peers and d.chance():
        peer = d.rng.choice(peers)
        if peer.type.dtype == kind.dtype:
            return peer
        if {peer.type.dtype, kind.dtype} <= set(NUMBERS):
            return d.emit("TCVT" if kind.kind == "tile" else "cast", [peer], {"sat": d.chance()}, kind)[0]
    return new_value(d, kind)


def new_value(d: Draft, kind: Type, data: Array | None = None) -> Value:
    """An input or a constant; for a tile, a load from one, which without `data` is a part of it."""
    if kind.kind == "tile":
        margins = (0,) if data is not None else (0, 0, 1, 3)
        whole = tuple(size + d.rng.choice(margins) for size in kind.shape)
        return load(d, new_value(d, Type(whole, kind.dtype), data), kind, strided=data is None)
    data = random_data(d.rng.getrandbits(32), kind.shape, kind.dtype) if data is None else data
    if kind.bytes <= 1024 and d.chance(0.25):
        return d.emit("constant", (), {"data": f'b64"{base64.b64encode(data.tobytes()).decode()}"'}, kind)[0]
    return d.parameter(kind, pack(kind, data))


def new_segment(d: Draft, dtype: str, shape: Shape) -> Value:
    kind, access = Type(shape, dtype, "segment"), d.rng.choice(("out", "out", "inout", ""))
    if not access and sum(line.endswith("{") - line.startswith("}") for line in d.lines) == 0:
        return d.emit("segment", declared=kind)[0]
    data = random_data(d.rng.getrandbits(32), shape, dtype) if access == "inout" else None
    return d.parameter(kind, data, access or "out")


def load(d: Draft, memory: Value, kind: Type, *, strided: bool = True) -> Value:
    where = place(d, memory.type.shape, kind.shape, strided=strided, repeats=True)
    declared = with_room(d, kind) if kind.kind == "tile" and d.chance(0.3) else kind
    return d.emit("TLOAD" if kind.kind == "tile" else "read", [memory], where, declared)[0]


def store(d: Draft, value: Value) -> None:
    """Into a segment that is in sight, or a new one."""
    kind = value.type
    roomy = [
        segment
        for segment in d.values
        if (segment.type.kind, segment.type.dtype, len(segment.type.shape))
        == ("segment", kind.dtype, len(kind.shape))
        and all(part <= whole for part, whole in zip(kind.shape, segment.type.shape, strict=True))
    ]
    whole = tuple(size + d.rng.choice((0, 1, 3)) for size in kind.shape)
    into = d.rng.choice(roomy) if roomy and d.chance(0.7) else new_segment(d, kind.dtype, whole)
    where = place(d, into.type.shape, kind.shape, strided=True, repeats=False)
    d.emit("TSTORE" if kind.kind == "tile" else "write", [value, into], where, results=0)


def place(d: Draft, whole: Shape, part: Shape, *, strided: bool, repeats: bool) -> dict[str, Any]:
    """A box, or with `strided` one whose axes may run backwards, swap, or if it `repeats` stand still."""
    if not strided or d.chance(0.75):
        return {"at": [within(d, 0, room - size) for room, size in zip(whole, part, strict=True)]}
    dense = d.rng.choice((dense_strides(whole), dense_strides(part[::-1])[::-1]))
    strides = [stride * d.rng.choice((1, 1, 1, -1, 0 if repeats else 1)) for stride in dense]
    reaches = [(size - 1) * stride for size, stride in zip(part, strides, strict=True)]
    low, high = sum(max(-reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return {"offset": within(d, low, math.prod(whole) - 1 - high), "strides": strides}


def with_room(d: Draft, tile: Type, *, pads: bool = True) -> str:
    """The type of a larger tile, of which `tile` is the valid region."""
    room = [size + d.rng.choice((0, 1, 2, 7)) for size in tile.shape]
    pad = d.rng.choice(("", ", pad=zero", ", pad=min", ", pad=max")) * pads
    layout = f", layout={tile.layout}" * (tile.layout != "row")
    return f"tile<{tile.dtype}{room}, valid={list(tile.shape)}{layout}{pad}>"
