"""The forms of operations that move elements to places that are known without their data."""

from collections.abc import Callable
from dataclasses import replace

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Type, dense_strides
from tilewright.verification.fuzz.kernels.attributes import within
from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.operands import any_value, place, value_like
from tilewright.verification.fuzz.kernels.use import Use


def _part(d: Draft, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(d.rng.choice((size, d.rng.randint(1, size))) for size in shape)


def _load(d: Draft, use: Use) -> None:
    memory = use.operands[use.roles[0]] = any_value(d, "tensor", 2 if use.name == "TPREFETCH" else None)
    whole, part = memory.type.shape, _part(d, memory.type.shape)
    use.attributes = place(d, whole, part, strided=True, repeats=True)
    if use.name == "TPREFETCH":
        use.attributes["shape"], use.results = part, 0
        return
    use.declared = Type(part, memory.type.dtype, use.kind)
    if d.chance(0.15):
        use.attributes = {"at": [d.rng.randrange(size) for size in whole], "clip": True}
    elif d.chance(0.15):
        use.declared = Type(_part(d, part), d.rng.choice(d.dtypes), use.kind)
        use.attributes = {"offset": within(d, 0, 2), "bitcast": True}


def _window(d: Draft, use: Use) -> None:
    whole = use.begin(d, rank=2)
    part = replace(whole, shape=_part(d, whole.shape))
    use.attributes = place(d, whole.shape, part.shape, strided=False, repeats=False)
    if use.name == "TINSERT":
        use.operands["a"] = value_like(d, part)
    else:
        use.declared = part


def _concatenation(d: Draft, use: Use) -> None:
    a = use.begin(d, rank=2)
    use.operands["b"] = value_like(d, a, shape=(a.shape[0], d.rng.choice((a.shape[1], d.rng.randint(1, 9)))))


def _padding(d: Draft, use: Use) -> None:
    a = use.begin(d, rank=2)
    if d.chance(0.7):
        use.declared = replace(a, shape=tuple(size + d.rng.randint(0, 5) for size in a.shape))


def _image_to_columns(d: Draft, use: Use) -> None:
    rows, columns = use.begin(d, rank=2).shape
    height = d.rng.choice([size for size in range(1, rows + 1) if rows % size == 0])
    maps = ((1, height, rows // height, columns), (1, height, rows // height, columns, 1))
    use.attributes["map"] = d.rng.choice(maps)


def _reshape(d: Draft, use: Use) -> None:
    x = use.begin(d)
    dtype = d.rng.choice(d.dtypes) if use.name == "bitcast" else x.dtype
    count = max(x.bytes // item_bytes(dtype), 1)
    rows = d.rng.choice([size for size in range(1, min(count, 40) + 1) if count % size == 0])
    shapes = ((count,), (rows, count // rows), (1, rows, 1, count // rows))
    use.declared = Type(d.rng.choice(shapes), dtype)


def _slice(d: Draft, use: Use) -> None:
    starts, sizes, steps = [], [], []
    for length in use.begin(d).shape:
        steps.append(d.rng.choice((1, 1, 1, 2, 3, -1, -2)))
        sizes.append(d.rng.randint(1, (length - 1) // abs(steps[-1]) + 1))
        reach = (sizes[-1] - 1) * steps[-1]
        starts.append(within(d, max(-reach, 0), length - 1 - max(reach, 0)))
    use.attributes = {"starts": starts, "sizes": sizes, "steps": steps}


def _transpose(d: Draft, use: Use) -> None:
    rank = len(use.begin(d).shape)
    use.attributes["order"] = d.rng.sample(range(rank), rank)


def _take(d: Draft, use: Use) -> None:
    shape = use.begin(d).shape
    axis = d.rng.randrange(len(shape))
    use.attributes = {"axis": axis, "indices": d.rng.choices(range(shape[axis]), k=d.rng.randint(1, 6))}


def _assemble(d: Draft, use: Use) -> None:
    """Two operands, one after the other along an axis, in a result that may be larger than both."""
    x = use.begin(d, "x0")
    use.operands["x1"], axis = value_like(d, x), d.rng.randrange(len(x.shape))
    shape = tuple(size * (1 + (i == axis)) + d.rng.choice((0, 0, 1)) for i, size in enumerate(x.shape))
    strides = dense_strides(shape)
    use.attributes |= {"offsets": (0, x.shape[axis] * strides[axis]), "strides": (strides, strides)}
    use.declared = Type(shape, x.dtype)


FORMS: dict[str, Callable[[Draft, Use], None]] = {
    "TLOAD|TPREFETCH|read|view": _load,
    "TEXTRACT|TINSERT": _window,
    "TCONCAT": _concatenation,
    "TFILLPAD": _padding,
    "TIMG2COL": _image_to_columns,
    "reshape|bitcast": _reshape,
    "slice": _slice,
    "transpose": _transpose,
    "take": _take,
    "assemble": _assemble,
}
