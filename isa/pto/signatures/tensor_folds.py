"""Pools and reductions of tensors."""

from tilewright.isa.pto import operand_checks as checks
from tilewright.isa.pto.ir import NUMBERS, Type
from tilewright.isa.pto.signature import REQUIRED, Attribute, Signature, Site

_WINDOW = {"window": checks.pair(REQUIRED), "stride": checks.pair(None), **checks.PADDING}
_AXES = {"axes": Attribute("ints", None), "keep": Attribute("bool", False)}


def _pool(site: Site) -> Type:
    site.need_dtype("x", *NUMBERS)
    x, given = site["x"], site.attributes
    batch, _, _, channels = checks.image_shape(site)
    if site.name == "avg_pool" and (checks.accumulator(site, "x") == "u32") > (x.dtype[0] == "u"):
        site.fail(f"cannot average {x.dtype} in u32", "use i32", "accum_dtype")
    if any(margin >= size for margin, size in zip(given["padding"], given["window"] * 2, strict=True)):
        site.fail("may have a window that is all padding", "pad by less than the window", "padding")
    given["stride"] = given["stride"] or given["window"]
    positions = checks.window_positions(site, given["window"])
    return checks.image_type(x.layout, x.dtype, (batch, *positions, channels))


def _reduce(site: Site) -> Type:
    site.need_dtype("x", *NUMBERS)
    x, given = site["x"], site.attributes
    written = range(len(x.shape)) if given["axes"] is None else given["axes"]
    axes = given["axes"] = tuple(sorted(checks.axis_of(site, axis, "axes") for axis in written))
    if len(set(axes)) < len(axes):
        site.fail("names an axis twice", "remove one", "axes")
    dtype = checks.accumulator(site, "x", narrow=True) if site.name == "reduce_sum" else x.dtype
    sizes = [(1 if axis in axes else size, axis in axes) for axis, size in enumerate(x.shape)]
    return Type(tuple(size for size, folded in sizes if given["keep"] or not folded), dtype)


SIGNATURES = {
    "max_pool": Signature(("x",), _pool, "The largest of each window, without its padding", _WINDOW),
    "avg_pool": Signature(
        ("x",), _pool, "The mean of each window, without its padding", _WINDOW | checks.ACCUMULATOR
    ),
    "reduce_sum": Signature(
        ("x",), _reduce, "The sum over `axes`, in `accum_dtype`", _AXES | checks.ACCUMULATOR
    ),
    "reduce_max": Signature(("x",), _reduce, "The largest over `axes`", _AXES),
}
