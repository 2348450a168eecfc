"""Tile operations that work element by element, on tiles alone or with a scalar."""

from collections.abc import Mapping
from functools import partial

from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS, Type
from tilewright.isa.pto.signature import Attribute, Signature, Site

ROUNDINGS = ("default", "rne", "rtz", "rtm", "rtp", "rna", "rto", "rhb")
#: What can be moved without being understood.
MOVABLE = (*NUMBERS, "raw", "pred")

_LOGICAL = (*INTEGERS, "pred")
_TILE_LAYOUTS = ("row", "col", "nz", "zn")
_SCALAR = {"scalar": Attribute("number", 0)}
_BROADCAST = {"broadcast": Attribute("bool", False)}
_MODE = {"mode": Attribute("word", choices=("eq", "ne", "lt", "gt", "le", "ge"))}

#: Each has a twin that ends in S, where `{b}` is a scalar.
_BINARY = {
    "TADD": (NUMBERS, "`a + {b}`; integers wrap"),
    "TSUB": (NUMBERS, "`a - {b}`; integers wrap"),
    "TMUL": (NUMBERS, "`a * {b}`; integers wrap"),
    "TDIV": (NUMBERS, "`a / {b}`; integers round toward zero, and fault on a zero divisor"),
    "TREM": (NUMBERS, "`a - floor(a / {b}) * {b}`, with the divisor's sign; an integer zero divisor faults"),
    "TAND": (_LOGICAL, "Bitwise and of `a` and `{b}`"),
    "TOR": (_LOGICAL, "Bitwise or of `a` and `{b}`"),
    "TXOR": (_LOGICAL, "Bitwise exclusive or of `a` and `{b}`"),
    "TSHL": (INTEGERS, "`a << {b}`, with the amount taken modulo the width"),
    "TSHR": (INTEGERS, "`a >> {b}`, with the amount taken modulo the width; a signed type keeps its sign"),
    "TMAX": (NUMBERS, "The larger of `a` and `{b}`; a number beats NaN, and +0 beats -0"),
    "TMIN": (NUMBERS, "The smaller of `a` and `{b}`; a number beats NaN, and -0 beats +0"),
    "TCMP": (NUMBERS, "The predicate `a mode {b}`; with a NaN only `ne` holds"),
}
_UNARY = {
    "TABS": (NUMBERS, "The magnitude; the lowest integer stays as it is"),
    "TNOT": (_LOGICAL, "Inverts every bit"),
    "TNEG": (NUMBERS, "`-a`; integers wrap"),
    "TRELU": (NUMBERS, "`max(a, 0)`, but NaN stays NaN"),
    "TEXP": (FLOATS, "e to the power of `a`"),
    "TLOG": (FLOATS, "The natural logarithm"),
    "TRECIP": (FLOATS, "`1 / a`"),
    "TSQRT": (FLOATS, "The square root"),
    "TRSQRT": (FLOATS, "`1 / sqrt(a)`, as one step"),
}


def need_rows(site: Site) -> None:
    """Every operand must be row major."""
    for role in site.operands:
        if site[role].layout != "row":
            hint = "convert it with TCVT to a type with no `layout`"
            site.fail(f"needs the layout row, but {site.describe(role)}", hint, role)


def _check_scalar(site: Site, dtype: str) -> None:
    scalar = site.attributes["scalar"]
    if isinstance(scalar, float) and dtype not in FLOATS:
        hint = "no cast is implicit; use a whole number, or convert the tile with TCVT"
        site.fail(f"on {dtype} cannot take the scalar {scalar}", hint, "scalar")
    if dtype in ("pred", "bool"):
        site.limit(scalar, 0, 1, f"on {dtype} needs a scalar of 0 or 1")


def _broadcast(site: Site) -> tuple[int, ...]:
    a, b = site["a"].shape, site["b"].shape
    if len(a) != len(b) or any(x != y and min(x, y) > 1 for x, y in zip(a, b, strict=True)):
        hint = "give both the same number of axes; only an axis of size 1 is repeated"
        site.fail(f"cannot broadcast: {site.describe('a')} and {site.describe('b')}", hint, "b")
    return tuple(map(max, a, b))


def _alike(dtypes: tuple[str, ...], site: Site) -> Type:
    need_rows(site)
    site.need_dtype("a", *dtypes)
    site.need_same(*(role for role in site.operands if role != "p"), what=["dtype"])
    if "p" in site and site["p"].dtype != "pred":
        site.fail(f"takes a predicate first, but {site.describe('p')}", "make one with TCMP or TCMPS", "p")
    if "scalar" in site.attributes:
        _check_scalar(site, site["a"].dtype)
    dtype = "pred" if "mode" in site.attributes else site["a"].dtype
    if site.attributes.get("broadcast"):
        return Type(_broadcast(site), dtype, "tile")
    site.need_same(*site.operands, what=["shape"])
    return Type(site["a"].shape, dtype, "tile")


def _convert(site: Site) -> Type:
    source = site["a"]
    result = site.result(f"tile<i32{list(source.shape)}>")
    if result.dtype != source.dtype and not {result.dtype, source.dtype} <= set(NUMBERS):
        hint = "it converts numbers; TCMPS makes a predicate, and TSEL makes numbers of one"
        site.fail(f"cannot make {result.dtype} of {source.dtype}", hint, "a")
    if result.layout != source.layout and not {result.layout, source.layout} <= set(_TILE_LAYOUTS):
        hint = f"it converts among {', '.join(_TILE_LAYOUTS)}; use `layout_transform` on a tensor"
        site.fail(f"cannot turn the layout {source.layout} into {result.layout}", hint, "a")
    if site.attributes["rmode"] == "default":
        site.attributes["rmode"] = "rtz" if result.dtype in INTEGERS else "rne"
    return Type(source.shape, result.dtype, "tile", result.layout)


def _fill(site: Site) -> Type:
    result = site.result("tile<i32[16, 16]>")
    _check_scalar(site, result.dtype)
    return Type(result.shape, result.dtype, "tile", result.layout)


def _signature(
    name: str, roles: str, dtypes: tuple[str, ...], doc: str, attributes: Mapping[str, Attribute]
) -> Signature:
    """`roles` has a letter for each operand."""
    parameters = ", ".join(f"%{role}: tile<{'pred' if role == 'p' else 'T'}[4, 8]>" for role in roles)
    settings = [setting for setting in ("scalar=3", "mode=lt") if setting.split("=")[0] in attributes]
    use = f"%d = {name} {', '.join(f'%{role}' for role in roles)}"
    example = (parameters, f"{use} {{{', '.join(settings)}}}" if settings else use)
    infer = partial(_alike, dtypes)
    return Signature(
        tuple(roles), infer, doc, attributes, "tile", pads=True, elementwise=True, example=example
    )


def _twins(name: str, dtypes: tuple[str, ...], doc: str) -> dict[str, Signature]:
    mode = _MODE if name == "TCMP" else {}
    numbers = tuple(dtype for dtype in dtypes if dtype != "pred")
    return {
        name: _signature(name, "ab", dtypes, doc.format(b="b"), mode | _BROADCAST),
        f"{name}S": _signature(f"{name}S", "a", numbers, doc.format(b="scalar"), _SCALAR | mode),
    }


SIGNATURES = {
    **{twin: made for name, row in _BINARY.items() for twin, made in _twins(name, *row).items()},
    **{name: _signature(name, "a", *row, {}) for name, row in _UNARY.items()},
    "TFMA": _signature("TFMA", "abx", NUMBERS, "`a * b + x`; floats round once, and integers wrap", {}),
    "TSEL": _signature("TSEL", "pab", MOVABLE, "`a` where `p` holds, else `b`", {}),
    "TSELS": _signature("TSELS", "pa", MOVABLE, "`a` where `p` holds, else `scalar`", _SCALAR),
    "TCVT": Signature(
        ("a",),
        _convert,
        "To the declared type and layout, rounded by `rmode`; `sat` clamps what would wrap or overflow",
        {"rmode": Attribute("word", "default", ROUNDINGS), "sat": Attribute("bool", False)},
        kind="tile",
        pads=True,
        elementwise=True,
        example=("%a: tile<T[4, 8]>", "%d = TCVT %a {sat=true} : tile<i16[4, 8]>"),
    ),
    "TEXPANDS": Signature(
        (),
        _fill,
        "A tile of the declared type, filled with `scalar`",
        _SCALAR,
        kind="tile",
        pads=True,
        elementwise=True,
        example=("", "%d = TEXPANDS {scalar=3} : tile<T[4, 8]>"),
    ),
}
