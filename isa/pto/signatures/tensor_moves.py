"""Tensor operations that only move elements."""

from dataclasses import replace

from tilewright.isa.pto.ir import LAYOUTS, Type
from tilewright.isa.pto.operand_checks import IMAGE_AXES, axis_of
from tilewright.isa.pto.signature import Attribute, Signature, Site


def _reshape(site: Site) -> Type:
    x, shape = site["x"], site.attributes["shape"]
    if shape is None:
        shape = site.result(f"tensor<{x.dtype}[{x.elements}]>").shape
    result = Type(shape, x.dtype, "tensor", site.declared[0].layout if site.declared else "row")
    if result.elements != x.elements:
        problem = f"cannot make {result.elements:,} elements of {x.elements:,}: {site.describe('x')}"
        site.fail(problem, "keep the number of elements, or use `slice`", "x")
    return result


def _slice(site: Site) -> Type:
    x, given = site["x"], site.attributes
    for key, default in (("starts", 0), ("sizes", 1), ("steps", 1)):
        given[key] = (default,) * len(x.shape) if given[key] is None else given[key]
        if len(given[key]) != len(x.shape):
            site.fail(f"has {len(given[key])} {key}, but {site.describe('x')}", "give one for each axis", key)
    for axis, length in enumerate(x.shape):
        reach = (given["sizes"][axis] - 1) * given["steps"][axis]
        problem = f"leaves axis {axis} of %{site.operands['x'].written}, which is {x}"
        site.limit(given["starts"][axis], max(-reach, 0), length - 1 - max(reach, 0), problem)
    return replace(x, shape=given["sizes"])


def _transpose(site: Site) -> Type:
    axes, order = list(range(len(site["x"].shape))), site.attributes["order"]
    order = (*axes[:-2], *axes[-2:][::-1]) if order is None else [axis_of(site, a, "order") for a in order]
    if sorted(order) != axes:
        site.fail(f"needs each axis once, and {site.describe('x')}", f"reorder {axes}", "order")
    return _permuted(site, tuple(order), "row")


def _layout_transform(site: Site) -> Type:
    x = site["x"]
    layout = site.attributes["layout"] or site.result(str(replace(x, layout="col"))).layout
    order = tuple(range(len(x.shape)))
    if {x.layout, layout} <= IMAGE_AXES.keys() - {"row"}:
        order = tuple(IMAGE_AXES[x.layout][IMAGE_AXES[layout].index(axis)] for axis in order)
    return _permuted(site, order, layout)


def _permuted(site: Site, order: tuple[int, ...], layout: str) -> Type:
    site.attributes["order"] = order
    return Type(tuple(site["x"].shape[axis] for axis in order), site["x"].dtype, "tensor", layout)


SIGNATURES = {
    "copy": Signature(("x",), lambda site: site["x"], "A copy"),
    "reshape": Signature(
        ("x",),
        _reshape,
        "The same elements in the declared shape, or in `shape`",
        {"shape": Attribute("ints", None, low=1, high=1 << 31)},
    ),
    "slice": Signature(
        ("x",),
        _slice,
        "A copy of the elements `starts + index * steps`, for each index within `sizes`",
        {
            "starts": Attribute("scalars", None),
            "sizes": Attribute("ints", low=1, high=1 << 31),
            "steps": Attribute("ints", None, low=-(1 << 30), high=1 << 30),
        },
    ),
    "transpose": Signature(
        ("x",),
        _transpose,
        "A view with the axes in `order`; by default the last two change places",
        {"order": Attribute("ints", None)},
    ),
    "layout_transform": Signature(
        ("x",),
        _layout_transform,
        "The same tensor in `layout`, or in the declared one",
        {"layout": Attribute("word", None, choices=LAYOUTS)},
    ),
}
