"""The matrix and pooling primitives. On tiles, `padding` is top and left; the result implies the rest."""

import math
from collections.abc import Sequence

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import FLOATS, NUMBERS, Type
from tilewright.isa.pto.operations import FLOAT_MATRIX_NAMES, POOL_NAMES
from tilewright.isa.pto.requantizing import (
    ENDING,
    MULTIPLIER,
    ZERO,
    complete_ending,
    need_elements,
    result_dtype,
    type_limits,
)
from tilewright.isa.pto.signature import Attribute, Signature, Site
from tilewright.isa.pto.signatures.quantized_floats import BOUNDS, check_bounds

MAX_PADDING = 1 << 16
_MAX_STEP = 1 << 30


def _slide(site: Site, extents: Sequence[int]) -> tuple[int, int, int]:
    """The result's batch, height and width. It leaves all four sides in `padding`."""
    (batch, *sizes, _), strides, padding = (
        site["x"].shape,
        site.attributes["stride"],
        site.attributes["padding"],
    )
    before, after, counts = padding[:2], list(padding[-2:]), []
    for axis, (size, extent, stride) in enumerate(zip(sizes, extents, strides, strict=True)):
        if len(padding) == 2 and site.declared and len(site.declared[0].shape) == 4:
            counts.append(site.declared[0].shape[1 + axis])
            after[axis] = max((counts[-1] - 1) * stride + extent - before[axis] - size, 0)
        else:
            counts.append((before[axis] + size + after[axis] - extent) // stride + 1)
        if counts[-1] < 1 or after[axis] > MAX_PADDING:
            problem = f"has a window that spans {list(extents)}, but {site.describe('x')}"
            site.fail(problem, f"shrink the window or the result, or pad by up to {MAX_PADDING:,}", "x")
    site.attributes["padding"] = (*before, *after)
    return batch, counts[0], counts[1]


def _need_image(site: Site) -> None:
    site.need_rank("x", 4)
    if site["x"].layout not in ("row", "nhwc"):
        site.fail(f"takes NHWC, but {site.describe('x')}", "convert it with `layout_transform`", "x")


def _pool(site: Site) -> Type:
    _need_image(site)
    site.need_dtype("x", *(FLOATS if site.name.endswith("prod") else NUMBERS))
    x, given = site["x"], site.attributes
    batch, *counts = _slide(site, given["window"])
    for axis, count in enumerate(counts):
        before = given["padding"][axis]
        if (
            before >= given["window"][axis]
            or (count - 1) * given["stride"][axis] - before >= x.shape[1 + axis]
        ):
            site.fail("has a window that is all padding", "pad by less than the window", "padding")
    dtype = result_dtype(site, x.dtype) if site.name.endswith("sum") and x.dtype not in FLOATS else x.dtype
    if item_bytes(dtype) < item_bytes(x.dtype):
        site.fail(
            f"cannot narrow to {dtype}: {site.describe('x')}", "declare a type that is at least as wide"
        )
    return Type((batch, *counts, x.shape[3]), dtype, x.kind, x.layout)


def _convolution(site: Site) -> Type:
    _need_image(site)
    site.need_rank("w", 4)
    channels, (*kernel, depth, outputs) = site["x"].shape[3], site["w"].shape
    groups = site.attributes.setdefault("groups", channels)
    if depth * groups != channels or outputs % groups:
        hint = "x is [N, H, W, C], and w is [KH, KW, C / groups, O] with O a multiple of the groups"
        site.fail(f"has {groups} group(s), but {site.describe('x')} and {site.describe('w')}", hint, "w")
    extents = [(taps - 1) * step + 1 for taps, step in zip(kernel, site.attributes["dilation"], strict=True)]
    return _sums(site, (*_slide(site, extents), outputs), math.prod(kernel) * depth)


def _product(site: Site) -> Type:
    x, w = site["x"].shape, site["w"].shape
    batches = {*x[:-2], *w[:-2]} - {1}
    if len(x) not in (2, 3) or len(w) != len(x) or x[-1] != w[-2] or len(batches) > 1:
        hint = "x is [M, K] and w is [K, N], or both have a batch in front, which may be 1"
        site.fail(f"cannot multiply: {site.describe('x')} and {site.describe('w')}", hint, "w")
    return _sums(site, (*map(max, x[:-2], w[:-2]), x[-2], w[-1]), x[-1])


def _sums(site: Site, shape: tuple[int, ...], depth: int) -> Type:
    """Checks what enters the array, and what becomes of its sums."""
    ending, wide = (_float_ending, "f32") if site.name in FLOAT_MATRIX_NAMES else (_integer_ending, "i32")
    dtype = ending(site, shape[-1])
    if "sums" in site and (site["sums"].dtype, site["sums"].shape) != (wide, shape):
        problem = f"adds to sums of {wide}{list(shape)}, but {site.describe('sums')}"
        site.fail(problem, f"pass the {wide} result of the step before", "sums")
    site.attributes["macs"] = math.prod(shape) * depth
    return Type(shape, dtype, site["x"].kind, site["x"].layout)


def _float_ending(site: Site, channels: int) -> str:
    for role in "xw":
        site.need_dtype(role, "f16", "bf16")
    if "bias" in site:
        need_elements(site, "bias", channels, "f32")
    check_bounds(site)
    return result_dtype(site, "f32", FLOATS)


def _integer_ending(site: Site, channels: int) -> str:
    site.need_dtype("x", *(("i8",) if "x_low" in site else ("i8", "u8", "i16")))
    site.need_dtype("w", "i8", "u8")
    if "x_low" in site:
        site.need_dtype("x_low", "u8")
        site.need_same("x", "x_low", what=("shape", "layout"))
    for role in "xw":
        is_wide = role == "x" and ("x_low" in site or site["x"].dtype == "i16")
        low, high = (0, 0) if is_wide else type_limits(site[role].dtype)
        if not low <= (zero := site.attributes[f"{role}_zero"]) <= high:
            site.fail(f"cannot have {zero} as `{role}_zero`", f"it lies from {low} to {high}", f"{role}_zero")
    dtype = complete_ending(site, site["table"].dtype if "table" in site else "i32")
    if ("multipliers" in site) != ("shifts" in site):
        site.fail("takes `multipliers` and `shifts` together", "give both, or use `multiplier` and `shift`")
    for role, wanted in (("bias", "i32"), ("multipliers", "i32"), ("shifts", "u8")):
        if role in site:
            need_elements(site, role, channels, wanted)
    if "table" in site:
        need_elements(site, "table", 256, "i8", "u8")
        dtype = site["table"].dtype
    return dtype


def _padding(sides: int) -> dict[str, Attribute]:
    return {"padding": Attribute("ints", (0,) * sides, low=0, high=MAX_PADDING, length=sides)}


_STEP = Attribute("ints", (1, 1), low=1, high=_MAX_STEP, length=2)
_OPERANDS = ("x", "w", "bias?", "multipliers?", "shifts?", "table?", "x_low?")
_CHAINED = (*_OPERANDS, "sums?")
_FLOAT_OPERANDS = ("x", "w", "bias?")
_FLOAT_CHAINED = (*_FLOAT_OPERANDS, "sums?")
_MATRIX = {"x_zero": ZERO, "w_zero": ZERO, "multiplier": MULTIPLIER} | ENDING
_TILE_MATRIX = _MATRIX | {"sums_shift": Attribute("int", 0, low=0, high=31)}
_KERNEL = {"stride": _STEP, "dilation": _STEP}
_GROUPS = {"groups": Attribute("int", 1, low=1, high=_MAX_STEP)}
_WINDOW = {"window": Attribute("ints", low=1, high=_MAX_STEP, length=2), "stride": _STEP}

SIGNATURES = {
    "qconv2d": Signature(
        _OPERANDS, _convolution, "A quantised convolution", _MATRIX | _KERNEL | _GROUPS | _padding(4)
    ),
    "qmatmul": Signature(_OPERANDS, _product, "A quantised matrix product", _MATRIX),
    "tw.conv2d": Signature(
        _CHAINED,
        _convolution,
        "A quantised convolution, which may add to `sums`",
        _TILE_MATRIX | _KERNEL | _GROUPS | _padding(2),
        kind="tile",
    ),
    "tw.depthwise": Signature(
        _CHAINED,
        _convolution,
        "A quantised convolution with a group for each channel",
        _TILE_MATRIX | _KERNEL | _padding(2),
        kind="tile",
    ),
    "tw.matmul": Signature(
        _CHAINED, _product, "A quantised matrix product, which may add to `sums`", _TILE_MATRIX, kind="tile"
    ),
    "fconv2d": Signature(
        _FLOAT_OPERANDS,
        _convolution,
        "A convolution of 16-bit floats",
        BOUNDS | _KERNEL | _GROUPS | _padding(4),
    ),
    "fmatmul": Signature(_FLOAT_OPERANDS, _product, "A matrix product of 16-bit floats", BOUNDS),
    "tw.fconv2d": Signature(
        _FLOAT_CHAINED,
        _convolution,
        "A convolution of 16-bit floats, whose sums may start from `sums`",
        BOUNDS | _KERNEL | _GROUPS | _padding(2),
        kind="tile",
    ),
    "tw.fmatmul": Signature(
        _FLOAT_CHAINED,
        _product,
        "A matrix product of 16-bit floats, whose sums may start from `sums`",
        BOUNDS,
        kind="tile",
    ),
    **{
        name: Signature(
            ("x",),
            _pool,
            f"The {primitive.removeprefix('pool_').replace('prod', 'product')} of each window",
            _WINDOW | _padding(4 if name == primitive else 2),
            kind="tensor" if name == primitive else "tile",
        )
        for name, primitive in POOL_NAMES.items()
    },
}
