"""The tile operations of the family IRR."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS, Type
from tilewright.isa.pto.operand_checks import declared_plane, need_planes
from tilewright.isa.pto.signature import Attribute, Signature, Site
from tilewright.isa.pto.signatures.tile_elementwise import MOVABLE, ROUNDINGS, need_rows

#: The element-wise operation behind each partial one.
PARTIAL = {f"TPART{name}": f"T{name}" for name in ("ADD", "MUL", "MAX", "MIN")}


def _generated(site: Site, example: str, dtypes: Sequence[str]) -> Type:
    result = declared_plane(site, example)
    if result.dtype not in dtypes:
        site.fail(f"cannot make {result.dtype}", f"it makes {', '.join(dtypes)}")
    return Type(result.shape, result.dtype, "tile")


def _count(site: Site) -> Type:
    result = _generated(site, "tile<i32[1, 16]>", INTEGERS)
    if result.shape[0] != 1:
        site.fail(f"makes one row, not {result}", "repeat the row with TCOLEXPAND")
    return result


def _histogram(site: Site) -> Type:
    site.need_dtype("a", "u16", "u32")
    dtype, rows = site["a"].dtype, site["a"].shape[0]
    above = item_bytes(dtype) - 1 - site.attributes["byte"]
    if above < 0:
        site.fail(f"finds no such byte in {dtype}", "the lowest byte is 0, and the other is 1", "byte")
    needed = above if dtype == "u32" else above * rows
    if "f" in site:
        site.need_dtype("f", "u8")
    if needed > (site["f"].shape[0] if "f" in site else 0):
        hint = "it has a row for each row of u16, or for each higher byte of u32"
        site.fail(f"needs a filter `f` of {needed} row(s)", hint, "f")
    return Type((rows, 256), "u32", "tile")


def _check_quantisation(site: Site, dtype: str) -> None:
    given, info = site.attributes, np.iinfo(DTYPES[dtype])
    with np.errstate(over="ignore"):
        given["multiplier"] = float(np.float32(given["multiplier"]))
    if not 0 < given["multiplier"] < np.inf:
        site.fail(f"cannot multiply by {given['multiplier']}", "give a positive, finite f32", "multiplier")
    if not info.min <= given["zero"] <= info.max:
        site.fail(f"has a `zero` that is no {dtype}", f"it lies from {info.min} to {info.max}", "zero")
    given["rmode"] = "rne" if given["rmode"] == "default" else given["rmode"]


def _quantise(site: Site) -> Type:
    site.need_dtype("a", "f32")
    dtype = _generated(site, f"tile<i8{list(site['a'].shape)}>", ("i8", "u8")).dtype
    _check_quantisation(site, dtype)
    return Type(site["a"].shape, dtype, "tile")


def _dequantise(site: Site) -> Type:
    site.need_dtype("a", "i8", "u8")
    _check_quantisation(site, site["a"].dtype)
    return Type(site["a"].shape, "f32", "tile")


def _sort(site: Site) -> list[Type]:
    site.need_dtype("a", *FLOATS)
    return [Type(site["a"].shape, dtype, "tile") for dtype in (site["a"].dtype, "u32")]


def _merge(site: Site) -> Type:
    site.need_dtype("a", "f32", "f16")
    site.need_same("a", "b", what=["dtype"])
    for role in ("a", "b"):
        if site[role].shape[0] != 1:
            site.fail(f"merges single rows, but {site.describe(role)}", "take one with TEXTRACT", role)
    return Type((1, site["a"].shape[1] + site["b"].shape[1]), site["a"].dtype, "tile")


def _gather(site: Site) -> Type:
    site.need_dtype("a", *MOVABLE)
    site.need_dtype("idx", "i16", "u16", "i32", "u32")
    if site["idx"].shape[1] > site["a"].shape[1]:
        found = f"{site.describe('a')} and {site.describe('idx')}"
        site.fail(f"has more columns of indices than of values: {found}", "an index picks only a row", "idx")
    return Type(site["idx"].shape, site["a"].dtype, "tile")


def _scatter(site: Site) -> Type:
    site.need_dtype("a", *MOVABLE)
    site.need_dtype("idx", "i16", "u16", "i32", "u32")
    site.need_same("a", "idx", what=["shape"])
    a = site["a"]
    if not site.declared:
        return Type(a.shape, a.dtype, "tile")
    result = declared_plane(site, f"tile<{a.dtype}{list(a.shape)}>")
    if result.shape[1] < a.shape[1]:
        site.fail(f"has too few columns in {result}: {site.describe('a')}", "an index picks only a row", "a")
    return Type(result.shape, a.dtype, "tile", pad=0)


def _partial(site: Site) -> Type:
    site.need_dtype("a", *NUMBERS)
    site.need_same("a", "b", what=["dtype"])
    shape = tuple(map(max, site["a"].shape, site["b"].shape))
    if shape not in (site["a"].shape, site["b"].shape):
        found = f"{site.describe('a')} and {site.describe('b')}"
        site.fail(f"needs one operand to cover the other, but {found}", "enlarge one with TFILLPAD", "b")
    return Type(shape, site["a"].dtype, "tile")


def _signature(
    operands: str,
    infer: Callable[[Site], Type | Sequence[Type]],
    doc: str,
    example: tuple[str, str],
    attributes: Mapping[str, Attribute] | None = None,
) -> Signature:
    def checked(site: Site) -> Type | Sequence[Type]:
        need_planes(site)
        need_rows(site)
        return infer(site)

    return Signature(tuple(operands.split()), checked, doc, attributes or {}, "tile", example=example)


_DOWN = {"down": Attribute("bool", False)}
_QUANTISATION = {
    "multiplier": Attribute("float", 1.0),
    "zero": Attribute("int", 0),
    "rmode": Attribute("word", "default", ROUNDINGS),
}
_ONE = "%a: tile<T[4, 8]>"
_INDEXED = f"{_ONE}, %idx: tile<i32[4, 8]>"

SIGNATURES = {
    "TCI": _signature(
        "",
        _count,
        "A row that counts up, or `down`, from `start`, and wraps",
        ("", "%d = TCI {start=3} : tile<T[1, 8]>"),
        {"start": Attribute("scalar", 0), **_DOWN},
    ),
    "TTRI": _signature(
        "",
        lambda site: _generated(site, "tile<i32[16, 16]>", (*NUMBERS, "pred")),
        "1 where `column <= row + k`, or if `upper` where `column >= row + k`; else 0",
        ("", "%d = TTRI {k=1} : tile<T[4, 8]>"),
        {"upper": Attribute("bool", False), "k": Attribute("scalar", 0)},
    ),
    "THISTOGRAM": _signature(
        "a f?",
        _histogram,
        "For n to 255, how many values of a row have that `byte` at most n, and higher bytes as in `f`",
        (f"{_ONE}, %f: tile<u8[4, 1]>", "%d = THISTOGRAM %a, %f {byte=0}"),
        {"byte": Attribute("int", 0, low=0, high=3)},
    ),
    "TQUANT": _signature(
        "a",
        _quantise,
        "`a * multiplier + zero`, rounded once from f32 to the declared i8 or u8",
        (_ONE, "%d = TQUANT %a {multiplier=4.0, sat=true} : tile<i8[4, 8]>"),
        {**_QUANTISATION, "sat": Attribute("bool", False)},
    ),
    "TDEQUANT": _signature(
        "a",
        _dequantise,
        "`(a - zero) * multiplier`, rounded once from i8 or u8 to f32",
        (_ONE, "%d = TDEQUANT %a {multiplier=0.25}"),
        _QUANTISATION,
    ),
    "TSORT": _signature(
        "a",
        _sort,
        "Each run of `width` columns in stable order with NaNs last, and the former places in the run",
        (_ONE, "%d, %di = TSORT %a {width=4}"),
        {"width": Attribute("int", 32, low=1, high=64), **_DOWN},
    ),
    "TMRGSORT": _signature(
        "a b",
        _merge,
        "Merges two sorted rows; `a` wins a tie, and an unsorted row faults",
        ("%a: tile<T[1, 8]>, %b: tile<T[1, 4]>", "%d = TMRGSORT %a, %b"),
        _DOWN,
    ),
    "TGATHER": _signature(
        "a idx", _gather, "`a[idx[r, c], c]`; a row outside `a` faults", (_INDEXED, "%d = TGATHER %a, %idx")
    ),
    "TSCATTER": _signature(
        "a idx",
        _scatter,
        "Zeros, with `a[r, c]` at `[idx[r, c], c]`; a row outside the result or a repeated target faults",
        (_INDEXED, "%d = TSCATTER %a, %idx : tile<T[8, 8]>"),
    ),
    **{
        name: _signature(
            "a b",
            _partial,
            f"{twin} where both are valid, and elsewhere the one that covers the other",
            (f"{_ONE}, %b: tile<T[3, 5]>", f"%d = {name} %a, %b"),
        )
        for name, twin in PARTIAL.items()
    },
}
