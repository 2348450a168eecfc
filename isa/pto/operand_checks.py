"""Checks that the signatures of several operations share."""

import math
from collections.abc import Sequence

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import FLOATS, INTEGERS, NUMBERS, Type
from tilewright.isa.pto.signature import Attribute, Site

ACCUMULATOR = {"accum_dtype": Attribute("word", choices=("i32", "u32", "f32", "i16", "u16", "i8", "u8"))}
RESULT_DTYPE = {"dtype": Attribute("word", None, choices=NUMBERS)}
PADDING = {"padding": Attribute("ints", (0, 0, 0, 0), low=0, high=1 << 20, length=4)}
#: For each layout of an image, the axes that hold N, H, W and C.
IMAGE_AXES = {"row": (0, 1, 2, 3), "nhwc": (0, 1, 2, 3), "nchw": (0, 2, 3, 1), "nc1hwc0": (0, 2, 3, 1)}


def pair(default: tuple[int, int] | None) -> Attribute:
    return Attribute("ints", default, low=1, high=1 << 24, length=2)


def accumulator(site: Site, role: str, *, narrow: bool = False) -> str:
    """Integers are summed in 32 bits, or with `narrow` in any type that is as wide as they are."""
    dtype, chosen = site[role].dtype, str(site.attributes["accum_dtype"])
    least = item_bytes(dtype) if narrow else 4
    allowed = ["f32"] if dtype in FLOATS else [name for name in INTEGERS if item_bytes(name) >= least]
    if chosen not in allowed:
        site.fail(f"cannot sum {dtype} in {chosen}", f"use {' or '.join(allowed)}", "accum_dtype")
    return chosen


def result_dtype(site: Site, otherwise: str = "") -> str:
    """From the attribute `dtype`, or else from the declared type."""
    dtype = site.attributes["dtype"] or (site.declared[0].dtype if site.declared else otherwise)
    if not dtype:
        site.fail("needs the type of its result", "add, for example, {dtype=i32}")
    return dtype


def axis_of(site: Site, axis: int, at: str) -> int:
    """A negative axis of `x` counts from the end."""
    rank = len(site["x"].shape)
    if not -rank <= axis < rank:
        site.fail(f"has no axis {axis}, as {site.describe('x')}", "axes count from 0, or back from -1", at)
    return axis % rank


def unused(site: Site, role: str, *names: str) -> None:
    """Those attributes belong to the operation's form for other types."""
    for name in (name for name in names if site.attributes[name] is not None):
        site.fail(f"takes no `{name}` here, as {site.describe(role)}", "remove it", name)


def needed(site: Site, role: str, *names: str) -> None:
    for name in (name for name in names if site.attributes[name] is None):
        site.fail(f"needs the attribute `{name}`, as {site.describe(role)}", f"add {{{name}=...}}")


def need_between(site: Site, name: str, low: float, high: float = math.inf) -> None:
    if not low <= site.attributes[name] <= high:
        site.fail(f"cannot have {name}={site.attributes[name]}", f"it lies from {low} to {high}", name)


def image_shape(site: Site) -> tuple[int, ...]:
    """N, H, W and C of `x`."""
    site.need_rank("x", 4)
    if site["x"].layout not in IMAGE_AXES:
        hint = "use `layout_transform` to get nhwc, nchw or nc1hwc0"
        site.fail(f"needs an image, but {site.describe('x')}", hint, "x")
    return tuple(site["x"].shape[axis] for axis in IMAGE_AXES[site["x"].layout])


def image_type(layout: str, dtype: str, nhwc: Sequence[int]) -> Type:
    return Type(tuple(nhwc[IMAGE_AXES[layout].index(axis)] for axis in range(4)), dtype, "tensor", layout)


def window_positions(site: Site, spans: Sequence[int]) -> list[int]:
    """How often a window fits down and across the padded image `x`."""
    padding, stride = site.attributes["padding"], site.attributes["stride"]
    sizes = [size + padding[axis] + padding[axis + 2] for axis, size in enumerate(image_shape(site)[1:3])]
    if any(span > size for span, size in zip(spans, sizes, strict=True)):
        problem = f"has a window of {spans[0]}x{spans[1]} on a padded image of {sizes[0]}x{sizes[1]}"
        site.fail(problem, "add padding, or shrink the window", "x")
    return [(size - span) // step + 1 for size, span, step in zip(sizes, spans, stride, strict=True)]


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
