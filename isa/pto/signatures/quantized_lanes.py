"""The element-wise primitives that the public operations have no name for."""

from dataclasses import replace
from typing import Any

from tilewright.isa.pto.ir import INTEGERS, Type
from tilewright.isa.pto.operations import LANE_NAMES
from tilewright.isa.pto.requantizing import ENDING, MULTIPLIER, SHIFT, ZERO, complete_ending, need_elements
from tilewright.isa.pto.scalars import LOWEST, wrap
from tilewright.isa.pto.signature import Attribute, Signature, Site


def need_one_second(site: Site) -> Any:
    """Takes `scalar` out of the attributes. It is None just if there is a `b`."""
    scalar = site.attributes.pop("scalar")
    if ("b" in site) == (scalar is not None):
        site.fail("takes either a second operand or `scalar`", "write `%a, %b` or `%a {scalar=1}`")
    return scalar


def _pair(site: Site, *second_dtypes: str) -> Type:
    """Checks `a`, and `b` or `scalar`; gives the type of `a` in the shape that both broadcast to."""
    site.need_dtype("a", *INTEGERS)
    a, scalar = site["a"], need_one_second(site)
    if scalar is not None:
        if isinstance(scalar, int) and not LOWEST <= scalar < 1 << 32:
            site.fail(f"cannot take {scalar:,}", "a scalar has 32 bits", "scalar")
        site.attributes["scalar"] = wrap(scalar) if isinstance(scalar, int) else scalar
        return Type(a.shape, a.dtype, a.kind, a.layout)
    return broadcast_pair(site, *second_dtypes)


def broadcast_pair(site: Site, *second_dtypes: str) -> Type:
    a = site["a"]
    site.need_dtype("b", *second_dtypes)
    site.need_same("a", "b", what=("layout",))
    sizes = list(zip(a.shape, site["b"].shape, strict=False))
    if len(a.shape) != len(site["b"].shape) or any(x != y and 1 not in (x, y) for x, y in sizes):
        hint = "give both as many axes, with sizes that are equal or 1"
        site.fail(f"cannot broadcast: {site.describe('a')} and {site.describe('b')}", hint, "b")
    return Type(tuple(map(max, sizes)), a.dtype, a.kind, a.layout)


def _requantize(site: Site) -> Type:
    return replace(_pair(site, "i32", "i16"), dtype=complete_ending(site, site["a"].dtype))


def _quantized_pair(site: Site) -> Type:
    return replace(_pair(site, *INTEGERS), dtype=complete_ending(site, site["a"].dtype))


def _lookup(site: Site) -> Type:
    site.need_dtype("a", "i8", "u8", "u16")
    if site["a"].dtype == "u16":
        site.need_rank("table", 1)
    need_elements(
        site, "table", min(site["table"].elements, 1 << 16) if site["a"].dtype == "u16" else 256, *INTEGERS
    )
    return Type(site["a"].shape, site["table"].dtype, site["a"].kind, site["a"].layout)


def _clz(site: Site) -> Type:
    site.need_dtype("a", "i32", "u32")
    return replace(site["a"], physical=None, pad=None)


_SCALAR = {"scalar": Attribute("scalar", None)}
_SCALED = _SCALAR | {"a_zero": ZERO} | ENDING
_PAIRED = _SCALED | {"b_zero": ZERO, "multiplier": MULTIPLIER}
_SIGNS = dict.fromkeys(("a_negate", "b_negate"), Attribute("bool", False))

_ON_TENSORS = {
    "requantize": Signature(("a", "b?"), _requantize, "Requantises `a` by the multiplier `b`", _SCALED),
    "qmul": Signature(("a", "b?"), _quantized_pair, "A requantised product", _PAIRED),
    "qadd": Signature(
        ("a", "b?"),
        _quantized_pair,
        "A requantised sum or difference",
        # Without these, `b` weighs as much as `a`.
        _PAIRED | _SIGNS | {"b_multiplier": MULTIPLIER, "b_shift": replace(SHIFT, default=1)},
    ),
    "lookup": Signature(
        ("a", "table"),
        _lookup,
        "The entry of `table` that the 8 bits of `a` select; a u16 beyond the table selects its last",
    ),
    "clz": Signature(("a",), _clz, "Leading zeros"),
    "round_shift": Signature(
        ("a", "b?"),
        lambda site: _pair(site, site["a"].dtype),
        "A right shift that rounds ties away from zero",
        _SCALAR,
    ),
}

SIGNATURES = {
    name: replace(_ON_TENSORS[primitive], kind="tile")
    if name.startswith("tw.")
    else replace(_ON_TENSORS[primitive], elementwise=True)
    for name, primitive in LANE_NAMES.items()
}
