"""Checks that the signatures of the families MEM, LAY and IRR share."""

from tilewright.isa.pto.signature import Site
from tilewright.isa.pto.typed import FLOATS, Type


def need_planes(site: Site) -> None:
    """Each operand that is a tile must have rows and columns."""
    for role in site.operands:
        if site[role].kind == "tile":
            site.need_rank(role, 2)


def declared_plane(site: Site, example: str) -> Type:
    result = site.result(example)
    if len(result.shape) != 2:
        site.fail(f"gives rows and columns, not {result}", f"write a type such as {example}")
    return result


def need_element(site: Site, key: str, dtype: str) -> None:
    """The attribute must be able to stand for an element. An integer wraps, and a float is rounded."""
    value = site.attributes[key]
    if isinstance(value, float) and dtype not in FLOATS:
        site.fail(f"cannot make {dtype} of {value}", "give a whole number", key)
    if dtype == "pred":
        if isinstance(value, int) and value not in (0, 1):
            site.fail(f"cannot make {dtype} of {value}", "give 0 or 1", key)
        site.limit(value, 0, 1, f"needs 0 or 1 as {key}")
