"""The forms of element-wise operations, reductions and normalisations."""

from collections.abc import Callable
from dataclasses import replace

from tilewright.isa.dtypes import FLOATS, item_bytes
from tilewright.isa.pto.ir import INTEGERS, Type
from tilewright.verification.fuzz.kernels.attributes import expression, random_attribute, random_attributes
from tilewright.verification.fuzz.kernels.data import random_data
from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.operands import new_value, value_like
from tilewright.verification.fuzz.kernels.use import Use


def elementwise(d: Draft, use: Use) -> None:
    a = use.begin(d, "a" if "a" in use.roles else "")
    for role in (role for role in use.roles if role not in use.operands and use.wants(d, role)):
        repeats = use.attributes.get("broadcast", "b?" in use.signature.operands and d.chance(0.4))
        shape = tuple(d.rng.choice((1, size)) for size in a.shape) if repeats else a.shape
        dtype = "pred" if role == "p" else d.rng.choice((a.dtype, a.dtype, d.rng.choice(d.dtypes)))
        use.operands[role] = value_like(d, a, shape=shape, dtype=dtype)
    if "b?" in use.signature.operands:
        scalar = random_attribute(d, use.signature.attributes["scalar"], a.dtype)
        use.attributes["scalar"] = None if "b" in use.operands else scalar
    if "when" in use.attributes and d.scalars:
        use.attributes["when"] = f"({expression(d)}) % 2"
    if "shift" in use.signature.attributes and d.chance(0.7):
        _keep_in_range(d, use, a)
    if d.chance(0.4):
        use.declared = replace(a, dtype=d.rng.choice(d.dtypes))


def _keep_in_range(d: Draft, use: Use, a: Type) -> None:
    """Most random shifts would leave only zeros, or only the ends of the range."""
    given = use.attributes
    if "b" in use.operands and use.name.endswith(("requantize", "scale")):
        given["shift"] = 8 * item_bytes(use.operands["b"].type.dtype) - 1
    elif "multiplier" in use.signature.attributes and a.dtype not in FLOATS:
        more = 8 * item_bytes(a.dtype) - 1 if use.name.endswith("qmul") else 0
        given |= {
            "multiplier": d.rng.randrange(1 << 30, 1 << 31),
            "shift": 31 + more,
            "low": None,
            "high": None,
        }


def _division(d: Draft, use: Use) -> None:
    (_spread if "EXPAND" in use.name else elementwise)(d, use)
    role = use.roles[-1]
    if (b := use.operands[role].type).dtype in INTEGERS:
        data = random_data(d.rng.getrandbits(32), b.shape, b.dtype)
        use.operands[role] = new_value(d, Type(b.shape, b.dtype, "tile"), data + (data == 0))


def _lookup(d: Draft, use: Use) -> None:
    use.begin(d, dtypes=("i8", "u8"))
    use.operands["table"] = new_value(d, Type((256,), d.rng.choice(INTEGERS), use.kind))


def _quantisation(d: Draft, use: Use) -> None:
    use.declared = replace(use.begin(d, rank=2, dtypes=("f32",)), dtype=d.rng.choice(("i8", "u8")))


def _generated(d: Draft, use: Use) -> None:
    rows, columns = d.shape(2)
    use.declared = Type((1 if use.name == "TCI" else rows, columns), d.rng.choice(d.dtypes), "tile")
    use.attributes = random_attributes(d, use.signature.attributes, use.declared.dtype)


def _line(use: Use, tile: Type) -> tuple[int, int]:
    return (tile.shape[0], 1) if use.name.startswith("TROW") else (1, tile.shape[1])


def _spread(d: Draft, use: Use) -> None:
    a = use.begin(d, "a", 2)
    use.operands["v"] = value_like(d, a, shape=_line(use, a))
    if "a" not in use.roles:
        del use.operands["a"]
        use.declared = a
    elif d.chance(0.2):
        use.declared = replace(a, dtype=d.rng.choice(d.dtypes))


def _partial(d: Draft, use: Use) -> None:
    first, second = d.rng.sample("ab", 2)
    a = use.begin(d, first, 2)
    use.operands[second] = value_like(d, a, shape=tuple(d.rng.randint(1, size) for size in a.shape))


def _reduction(d: Draft, use: Use) -> None:
    rank = len(use.begin(d).shape)
    use.attributes["axes"] = d.rng.choice((None, d.rng.sample(range(-rank, 0), d.rng.randint(1, rank))))


def _neural(d: Draft, use: Use) -> None:
    x = use.begin(d, dtypes=("i8", "u8", *FLOATS))
    rules, quantised = use.signature.attributes, x.dtype not in FLOATS
    given: dict[str, object] = {
        "accum_dtype": "i32" if quantised else "f32",
        "axis": d.rng.randrange(len(x.shape)),
    }
    for role in (role for role in ("gamma", "beta") if use.wants(d, role)):
        dtype = d.rng.choice(("i8", "i16")) if quantised else x.dtype
        use.operands[role] = value_like(d, Type(x.shape[-1:], dtype))
        given[f"{role}_scale"] = 2.0 ** (1 - 8 * item_bytes(dtype)) if quantised else None
    if quantised:
        given |= {key: d.rng.choice((0.02, 0.05, 0.125)) for key in ("scale", "out_scale")}
        given |= {key: d.rng.randint(0, 100) for key in ("zero", "out_zero")}
        given["dtype"] = use.attributes.get("dtype")
    use.attributes = {key: value for key, value in given.items() if key in rules}


FORMS: dict[str, Callable[[Draft, Use], None]] = {
    "TDIV|TREM|T...EXPANDDIV": _division,
    r"(tw\.)?lookup": _lookup,
    "TQUANT": _quantisation,
    "TEXPANDS|TCI|TTRI": _generated,
    "T(ROW|COL)EXPAND.*": _spread,
    "TPART.*": _partial,
    "reduce_.*": _reduction,
    "softmax|layer_norm|gelu": _neural,
}
