"""The float primitives that work element by element."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.numbers import nearest_f32
from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS, Type
from tilewright.isa.pto.operations import FLOAT_LANE_NAMES
from tilewright.isa.pto.requantizing import result_dtype
from tilewright.isa.pto.signature import Attribute, Signature, Site
from tilewright.isa.pto.signatures.quantized_lanes import broadcast_pair, need_one_second
from tilewright.isa.pto.signatures.tile_elementwise import ROUNDINGS

BOUNDS = {"low": Attribute("float", -math.inf), "high": Attribute("float", math.inf)}


def check_bounds(site: Site) -> None:
    for key in BOUNDS:
        if math.isnan(site.attributes[key]):
            site.fail(f"cannot have NaN as `{key}`", "give a number, or leave it out", key)
        site.attributes[key] = nearest_f32(site.attributes[key])
    # Of crossed bounds `high` wins, as it does for integers. The machine would give some of each.
    ends = site.attributes["low"], site.attributes["high"]
    site.attributes["low"] = min(ends, key=lambda end: (end, math.copysign(1, end)))


def _converted(sources: Sequence[str], results: Sequence[str], default: str, site: Site) -> Type:
    """Without a declared type or a `default`, the result has that of `a`."""
    site.need_dtype("a", *sources)
    if "low" in site.attributes:
        check_bounds(site)
    a = site["a"]
    return Type(a.shape, result_dtype(site, default or a.dtype, results), a.kind, a.layout)


def _pair(results: Sequence[str], default: str, site: Site) -> Type:
    kind, scalar = _converted(FLOATS, results, default, site), need_one_second(site)
    if scalar is None:
        return replace(broadcast_pair(site, *FLOATS), dtype=kind.dtype)
    site.attributes["scalar"] = nearest_f32(scalar)
    return kind


def _reinterpret(site: Site) -> Type:
    site.result(f"{site['a'].kind}<i32{list(site['a'].shape)}>")
    return _converted(NUMBERS, [t for t in NUMBERS if item_bytes(t) == item_bytes(site["a"].dtype)], "", site)


def _rounding(default: str) -> dict[str, Attribute]:
    return {"rmode": Attribute("word", default, tuple(mode for mode in ROUNDINGS if mode != "default"))}


_SCALAR = {"scalar": Attribute("float", None)}
_PAIRS = {
    "fadd": "`a + b`",
    "fsub": "`a - b`",
    "fmul": "`a * b`",
    "fdiv": "`a / b`",
    "fmax": "TMAX",
    "fmin": "TMIN",
}
_FUNCTIONS = {
    "fsqrt": "The square root",
    "frecip": "`1 / a`",
    "frsqrt": "`1 / sqrt(a)`",
    "fexp": "e to the power of `a`",
    "flog": "The natural logarithm",
    "ftanh": "The hyperbolic tangent",
    "ferf": "The error function",
}
_float = partial(_converted, FLOATS, FLOATS, "")

_ON_TENSORS = {
    **{
        name: Signature(("a", "b?"), partial(_pair, FLOATS, ""), f"{doc} in f32, of any floats", _SCALAR)
        for name, doc in _PAIRS.items()
    },
    **{name: Signature(("a",), _float, f"{doc}, in f32") for name, doc in _FUNCTIONS.items()},
    "fcmp": Signature(
        ("a", "b?"),
        partial(_pair, INTEGERS, "u8"),
        "1 if the outcome is in the mask `holds`: less 1, equal 2, greater 4, unordered 8",
        _SCALAR | {"holds": Attribute("int", low=0, high=15)},
    ),
    "fcvt": Signature(("a",), _float, "Clamps a float, and converts it", _rounding("rne") | BOUNDS),
    "itof": Signature(
        ("a",), partial(_converted, INTEGERS, FLOATS, "f32"), "An integer as a float", _rounding("rne")
    ),
    "ftoi": Signature(
        ("a",),
        partial(_converted, FLOATS, INTEGERS, "i32"),
        "A float as an integer",
        _rounding("rtz") | {"sat": Attribute("bool", False)},
    ),
    "reinterpret": Signature(("a",), _reinterpret, "The same bits as the declared type, which is as wide"),
}

SIGNATURES = {
    name: replace(_ON_TENSORS[primitive], kind="tile")
    if name.startswith("tw.")
    else replace(_ON_TENSORS[primitive], elementwise=True)
    for name, primitive in FLOAT_LANE_NAMES.items()
}
