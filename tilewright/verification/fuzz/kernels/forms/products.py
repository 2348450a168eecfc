"""The forms of matrix products, convolutions, pools and attention."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilewright.isa.dtypes import FLOATS, item_bytes
from tilewright.isa.pto.ir import INTEGERS, Type
from tilewright.isa.pto.operand_checks import IMAGE_AXES
from tilewright.isa.pto.signatures.tile_matrix import ACCUMULATORS
from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.operands import new_value, value_like
from tilewright.verification.fuzz.kernels.use import Use

_NARROW = ("i8", "i8", "u8", "i16")
_HALVES = ("f16", "bf16")


def _tile_product(d: Draft, use: Use) -> None:
    a = use.begin(d, "a", 2, _HALVES if "_MX" in use.name else (*_NARROW, "u16", *FLOATS))
    if "GEMV" in use.name:
        a = (value := value_like(d, a, shape=(1, a.shape[1]))).type
        use.operands["a"] = value
    (rows, depth), columns = a.shape, d.size()
    dtype = d.rng.choice((a.dtype, d.rng.choice(d.dtypes)))
    use.operands["b"] = value_like(d, Type((depth, columns), dtype, "tile"))
    sums = Type((rows, columns), ACCUMULATORS[a.dtype], "tile") if a.dtype in ACCUMULATORS else a
    for role in (role for role in ("c", "bias") if role in use.roles):
        use.operands[role] = value_like(d, sums, shape=(rows if role == "c" else 1, columns))


def _leading(d: Draft, use: Use, rank: int) -> Type:
    name = use.name.removeprefix("tw.")
    primitive = _HALVES if name.startswith("f") else _NARROW
    x = use.begin(d, rank=rank, dtypes=primitive if "accum_dtype" not in use.signature.attributes else ())
    if "accum_dtype" in use.attributes:
        use.attributes["accum_dtype"] = "f32" if x.dtype in FLOATS else d.rng.choice(("i32", "i32", "u32"))
    return x


def _weights(d: Draft, use: Use, x: Type, shape: tuple[int, ...], depth: int) -> None:
    """With whatever else the operation takes for each channel."""
    given, channels, is_float = use.attributes, shape[-1:], x.dtype in FLOATS
    dtype = x.dtype if is_float else d.rng.choice(INTEGERS if "accum_dtype" in given else ("i8", "u8"))
    use.operands[use.roles[1]] = value_like(d, Type(shape, dtype, use.kind))
    if use.wants(d, "bias"):
        sums = given.get("accum_dtype", "f32" if is_float else "i32")
        use.operands["bias"] = value_like(d, Type(channels, sums, use.kind))
    if "multipliers" not in use.roles:
        return
    shift = 30 + 8 * item_bytes(x.dtype) + depth.bit_length() // 2
    given |= {"x_zero": d.rng.choice((0, 0, 5, 127)), "w_zero": d.rng.choice((0, 0, 3))}
    if d.chance(0.7):
        given |= {"multiplier": d.rng.randrange(1 << 30, 1 << 31), "shift": shift, "low": None, "high": None}
    if use.wants(d, "multipliers"):
        shifts = np.array([shift + d.rng.randint(-1, 2) for _ in range(channels[0])], np.uint8)
        use.operands["multipliers"] = new_value(d, Type(channels, "i32", use.kind))
        use.operands["shifts"] = new_value(d, Type(channels, "u8", use.kind), shifts)
    if d.chance(0.2):
        use.operands["table"] = new_value(d, Type((256,), d.rng.choice(("i8", "u8")), use.kind))
    if d.chance(0.1):
        use.operands["x_low"] = value_like(d, x, dtype="u8")


def _product(d: Draft, use: Use) -> None:
    x = _leading(d, use, {"matmul": 2, "batch_matmul": 3}.get(use.name, d.rng.choice((2, 3))))
    batch = [d.rng.choice((1, size)) for size in x.shape[:-2]]
    _weights(d, use, x, (*batch, x.shape[-1], columns := d.size()), x.shape[-1])
    sums = replace(x, dtype="f32" if x.dtype in FLOATS else "i32", shape=(*x.shape[:-1], columns))
    if use.wants(d, "sums"):
        use.operands["sums"] = value_like(d, sums)
    if d.chance():
        use.declared = replace(sums, dtype=d.rng.choice(d.dtypes))


def _convolution(d: Draft, use: Use) -> None:
    x = _leading(d, use, 4)
    channels = x.shape[IMAGE_AXES.get(x.layout, IMAGE_AXES["row"])[3]]
    groups = d.rng.choice([1, 1, channels, *(count for count in (2, 3) if channels % count == 0)])
    if "groups" in use.signature.attributes:
        use.attributes["groups"] = groups
    else:
        groups = channels
    kernel, outputs = (
        d.rng.choices((1, 2, 3), k=2),
        groups * (d.size() if groups == 1 else d.rng.randint(1, 2)),
    )
    _weights(d, use, x, (*kernel, channels // groups, outputs), math.prod(kernel) * channels // groups)


def _pool(d: Draft, use: Use) -> None:
    use.begin(d, rank=4)


def _attention(d: Draft, use: Use) -> None:
    q, keys = use.begin(d, rank=d.rng.choice((2, 3)), dtypes=FLOATS), d.size()
    use.attributes["accum_dtype"] = "f32"
    for role, width in (("k", q.shape[-1]), ("v", d.size())):
        use.operands[role] = value_like(d, q, shape=(*q.shape[:-2], keys, width))
    if use.wants(d, "mask"):
        use.operands["mask"] = value_like(d, q, shape=(d.rng.choice((1, q.shape[-2])), keys))


FORMS: dict[str, Callable[[Draft, Use], None]] = {
    "T(MATMUL|GEMV).*": _tile_product,
    ".*matmul": _product,
    ".*(conv2d|depthwise)": _convolution,
    ".*pool.*": _pool,
    "attention": _attention,
}
