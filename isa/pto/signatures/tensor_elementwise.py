"""Element-wise operations on tensors."""

import math
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS, Type
from tilewright.isa.pto.operand_checks import RESULT_DTYPE, need_between, needed, result_dtype, unused
from tilewright.isa.pto.signature import Attribute, Signature, Site
from tilewright.isa.pto.signatures.tile_elementwise import ROUNDINGS

_ARITHMETIC = {
    "add": "`a + b`; integers wrap",
    "sub": "`a - b`; integers wrap",
    "mul": "`a * b`; integers wrap",
    "max": "The larger; a NaN gives way to a number, and -0 to +0",
    "min": "The smaller; a NaN gives way to a number, and +0 to -0",
}
_BITWISE = {
    "and": "Bitwise and",
    "or": "Bitwise or",
    "xor": "Bitwise exclusive or",
    "shl": "`a << b`, with `b` modulo the width",
    "shr": "`a >> b`, with `b` modulo the width; arithmetic if signed",
}
BINARY = (*_ARITHMETIC, *_BITWISE)
FLOAT_FUNCTIONS = {
    "exp": "e to the power `a`",
    "log": "The natural logarithm",
    "sqrt": "The square root",
    "rsqrt": "`1 / sqrt(a)`",
    "recip": "`1 / a`",
    "tanh": "The hyperbolic tangent",
    "erf": "The error function",
}
#: The machine scales signed 32-bit numbers, which cannot hold every u32.
_SCALED = tuple(name for name in INTEGERS if name != "u32")
_FIXED_POINT = {
    "multiplier": Attribute("int", None, low=-(1 << 31), high=(1 << 31) - 1),
    "shift": Attribute("int", None, low=0, high=62),
    "rounding": Attribute("word", None, choices=("away", "up", "floor", "double")),
    "zero": Attribute("int", None, low=-(1 << 16), high=(1 << 16) - 1),
    "low": Attribute("int", None),
    "high": Attribute("int", None),
    **RESULT_DTYPE,
}


def _binary(site: Site) -> Type:
    a, scalar = site["a"], site.attributes["scalar"]
    logic = ("pred",) * (site.name in ("and", "or", "xor") and "b" in site)
    allowed = NUMBERS if site.name in _ARITHMETIC else (*INTEGERS, *logic)
    site.need_dtype("a", *(FLOATS if site.name == "div" else allowed))
    if ("b" in site) == (scalar is not None):
        site.fail("needs one second operand", f"write `{site.name} %a, %b` or `{site.name} %a {{scalar=1}}`")
    if "b" not in site:
        if isinstance(scalar, float) and a.dtype not in FLOATS:
            site.fail(f"has a float scalar, but {site.describe('a')}", "use a whole number", "scalar")
        return a
    site.need_same("a", "b", what=("dtype", "layout"))
    pairs = list(zip_longest(a.shape[::-1], site["b"].shape[::-1], fillvalue=1))
    if any(min(sizes) not in (1, max(sizes)) for sizes in pairs):
        hint = "counted from the last axis, sizes must be equal or 1"
        site.fail(f"cannot broadcast the shapes: {site.describe('a')} and {site.describe('b')}", hint, "b")
    return replace(a, shape=tuple(max(sizes) for sizes in reversed(pairs)))


def _relu(site: Site) -> Type:
    site.need_dtype("a", *NUMBERS)
    return site["a"]


def _float_function(site: Site) -> Type:
    site.need_dtype("a", *FLOATS)
    return site["a"]


def _cast(site: Site) -> Type:
    site.need_dtype("a", *NUMBERS, "pred")
    a = site["a"]
    dtype = result_dtype(site)
    if dtype not in NUMBERS:
        site.fail(f"cannot give {dtype}", f"it gives {', '.join(NUMBERS)}")
    if site.attributes["rmode"] == "default":
        site.attributes["rmode"] = "rne" if dtype in FLOATS else "rtz"
    return replace(a, dtype=dtype)


def _scale(site: Site) -> Type:
    site.need_dtype("a", *_SCALED, *FLOATS)
    a, given = site["a"], site.attributes
    if a.dtype in FLOATS:
        if given["over_sqrt"] is not None:
            factor = 1 if given["factor"] is None else given["factor"]
            given |= {"factor": factor / math.sqrt(given["over_sqrt"]), "over_sqrt": None}
        needed(site, "a", "factor")
        unused(site, "a", *_FIXED_POINT)
        return a
    unused(site, "a", "factor", "over_sqrt")
    needed(site, "a", "multiplier")
    dtype = result_dtype(site, a.dtype)
    if dtype not in _SCALED:
        site.fail(f"of integers cannot give {dtype}", f"it gives {', '.join(_SCALED)}; `cast` the result")
    lowest, highest = int(np.iinfo(DTYPES[dtype]).min), int(np.iinfo(DTYPES[dtype]).max)
    defaults = {"shift": 0, "rounding": "away", "zero": 0, "low": lowest, "high": highest}
    given |= {key: value for key, value in defaults.items() if given[key] is None}
    need_between(site, "low", lowest, highest)
    need_between(site, "high", given["low"], highest)
    return replace(a, dtype=dtype)


SIGNATURES = {
    **{
        name: Signature(("a", "b?"), _binary, doc, {"scalar": Attribute("number", None)}, elementwise=True)
        for name, doc in (_ARITHMETIC | {"div": "`a / b`, of floats"} | _BITWISE).items()
    },
    **{
        name: Signature(("a",), _float_function, f"{doc}, of floats", elementwise=True)
        for name, doc in FLOAT_FUNCTIONS.items()
    },
    "relu": Signature(("a",), _relu, "`max(a, 0)`; NaN stays NaN", elementwise=True),
    "cast": Signature(
        ("a",),
        _cast,
        "`a` in `dtype` or the declared type, rounded by `rmode`; `sat` clamps what would wrap or overflow",
        {**RESULT_DTYPE, "rmode": Attribute("word", "default", ROUNDINGS), "sat": Attribute("bool", False)},
        elementwise=True,
    ),
    "scale": Signature(
        ("a",),
        _scale,
        "Floats by `factor / sqrt(over_sqrt)`; integers by `multiplier / 2**shift`, plus `zero`, clamped",
        {"factor": Attribute("float", None), "over_sqrt": Attribute("int", None, low=1), **_FIXED_POINT},
        elementwise=True,
    ),
}
