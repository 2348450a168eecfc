"""The attributes with which a matrix operation on tiles scales and converts its sums."""

import math

from tilewright.isa.pto.ir import FLOATS
from tilewright.isa.pto.signature import Attribute, Site
from tilewright.isa.pto.signatures.tile_elementwise import ROUNDINGS

POST_PROCESS = {
    "dtype": Attribute("word", None, ("i8", "i16", *FLOATS)),
    "scale": Attribute("float", None),
    "shift": Attribute("int", None, low=1, high=16),
    "relu": Attribute("bool", False),
    "slope": Attribute("float", None),
    "offset": Attribute("int", None),
    "sat": Attribute("bool", False),
    "rmode": Attribute("word", "default", ROUNDINGS),
}
#: The signed bits that a scaled sum is clamped to before the offset, which has as many.
STAGE_BITS = {"i8": 9, "i16": 17}
#: Scales and slopes have the reference's FP19 format: the exponent of f32, and the significand of f16.
SIGNIFICAND_BITS = 11
_RESULTS = {"i32": ("i8", "i16", "f16", "bf16"), "u32": (), "f32": ("i8", "f16", "bf16", "f32")}


def check_post_process(site: Site, accumulator: str) -> str:
    """Gives the result's type. If sums are scaled, `scale` and `slope` become the factors for each sign."""
    given = site.attributes
    used = [key for key, rule in POST_PROCESS.items() if given[key] != rule.default]
    dtype = given["dtype"] or ("i16" if given["shift"] else accumulator)
    if not used or (used == ["relu"] and accumulator != "f32"):
        return dtype
    if dtype not in _RESULTS[accumulator]:
        choices = ", ".join(_RESULTS[accumulator])
        hint = f"choose `dtype` from {choices}" if choices else "use signed operands, or tile operations"
        site.fail(f"cannot post-process sums of {accumulator} into {dtype}", hint, used[0])
    if given["shift"]:
        if dtype != "i16" or accumulator != "i32" or set(used) - {"shift", "dtype"}:
            site.fail("shifts from i32 to i16, and does nothing else then", "use `scale` instead", "shift")
        return dtype
    if given["relu"] and given["slope"] is not None:
        site.fail("has both `relu` and `slope`", "`relu` is a slope of 0; remove one", "slope")
    _check_offset(site, dtype)
    scale = _factor(site, "scale", 1.0)
    if scale <= 0:
        site.fail(f"cannot scale by {scale}", "give a positive number", "scale")
    given |= {"scale": scale, "slope": _factor(site, "slope", 0.0 if given["relu"] else scale)}
    if given["rmode"] == "default" or (accumulator == "f32" and dtype in ("f16", "bf16")):
        given["rmode"] = "rne"
    return dtype


def _check_offset(site: Site, dtype: str) -> None:
    offset = site.attributes["offset"] = site.attributes["offset"] or 0
    if offset and dtype not in STAGE_BITS:
        site.fail(f"cannot add an offset to {dtype}", "use TADDS on the result", "offset")
    half = 1 << STAGE_BITS.get(dtype, 1) - 1
    if not -half <= offset < half:
        site.fail(f"cannot add {offset} to {dtype}", f"the offset lies from {-half} to {half - 1}", "offset")


def _factor(site: Site, key: str, default: float) -> float:
    value = default if site.attributes[key] is None else site.attributes[key]
    if value and not 2.0**-126 <= abs(value) <= (2 - 2.0 ** (1 - SIGNIFICAND_BITS)) * 2.0**127:
        site.fail(f"cannot have the {key} {value}", "its magnitude lies from 1.2e-38 to 3.4e38", key)
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 2**SIGNIFICAND_BITS), exponent - SIGNIFICAND_BITS)
