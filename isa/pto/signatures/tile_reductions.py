"""Tile operations that fold each row or column to one value, or spread one value along each.

Their `infer` leaves the axis that is folded or spread in the attribute `axis`.
"""

from collections.abc import Callable, Iterator
from functools import partial

from tilewright.isa.pto.ir import FLOATS, NUMBERS, Type
from tilewright.isa.pto.signature import Signature, Site
from tilewright.isa.pto.signatures.tile_elementwise import MOVABLE, need_rows

_FOLDS = {
    "SUM": "The sum of each {line}, in order and in the type of `a`",
    "PROD": "The product of each {line}, in order and in the type of `a`",
    "MAX": "The largest value of each {line}, skipping NaN",
    "MIN": "The smallest value of each {line}, skipping NaN",
    "ARGMAX": "The first index of each {line}'s largest value, as i32 or u32",
    "ARGMIN": "The first index of each {line}'s smallest value, as i32 or u32",
}
_SPREADS = {
    **{name: f"T{name} of `a` and each {{line}}'s value in `v`" for name in ("ADD", "SUB", "MUL", "DIV")},
    **{name: f"T{name} of `a` and each {{line}}'s value in `v`" for name in ("MAX", "MIN")},
    "EXPDIF": "`exp(a - v)`, with one `v` for each {line}; a declared f32 result widens both first",
}


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _check(site: Site, axis: int, dtypes: tuple[str, ...]) -> None:
    need_rows(site)
    for role in site.operands:
        if len(site[role].shape) != 2:
            site.fail(f"needs 2 axes, but {site.describe(role)}", "load it as rows and columns", role)
        site.need_dtype(role, *dtypes)
    if "v" in site:
        wanted = _resized(site["a" if "a" in site else "v"].shape, axis, 1)
        if site["v"].shape != wanted:
            hint = f"give one value for each {('column', 'row')[axis]}"
            site.fail(f"needs 'v' to have the shape {list(wanted)}, but {site.describe('v')}", hint, "v")
    site.attributes["axis"] = axis


def _declares(site: Site, dtype: str) -> bool:
    return any(declared.dtype == dtype for declared in site.declared)


def _fold(axis: int, site: Site) -> Type:
    _check(site, axis, NUMBERS)
    index = "u32" if _declares(site, "u32") else "i32"
    return Type(_resized(site["a"].shape, axis, 1), index if "ARG" in site.name else site["a"].dtype, "tile")


def _repeat(axis: int, site: Site) -> Type:
    _check(site, axis, MOVABLE)
    v = site["v"]
    example = f"tile<{v.dtype}{list(_resized(v.shape, axis, 16))}>"
    result = site.result(example)
    if len(result.shape) != 2:
        site.fail(f"gives 2 axes, not {result}", f"declare, for example, {example}")
    return Type(_resized(v.shape, axis, result.shape[axis]), v.dtype, "tile")


def _spread(axis: int, site: Site) -> Type:
    exponential = site.name.endswith("EXPDIF")
    _check(site, axis, FLOATS if exponential else NUMBERS)
    site.need_same("a", "v", what=["dtype"])
    return Type(site["a"].shape, "f32" if exponential and _declares(site, "f32") else site["a"].dtype, "tile")


def _family(prefix: str, axis: int, line: str) -> Iterator[tuple[str, Signature]]:
    shapes = {"a": [4, 8], "v": list(_resized((4, 8), axis, 1))}

    def entry(
        suffix: str, roles: str, infer: Callable[[int, Site], Type], doc: str, declared: str = ""
    ) -> tuple[str, Signature]:
        parameters = ", ".join(f"%{role}: tile<T{shapes[role]}>" for role in roles)
        example = (parameters, f"%d = {prefix}{suffix} {', '.join(f'%{role}' for role in roles)}{declared}")
        return prefix + suffix, Signature(
            tuple(roles), partial(infer, axis), doc.format(line=line), kind="tile", pads=True, example=example
        )

    yield from (entry(name, "a", _fold, doc) for name, doc in _FOLDS.items())
    yield entry(
        "EXPAND", "v", _repeat, "Repeats each {line}'s value to the declared size", " : tile<T[4, 8]>"
    )
    yield from (entry(f"EXPAND{name}", "av", _spread, doc) for name, doc in _SPREADS.items())


SIGNATURES = dict([*_family("TROW", 1, "row"), *_family("TCOL", 0, "column")])
