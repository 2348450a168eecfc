"""The tile operations of the family LAY."""

import math
from dataclasses import replace

from tilewright.isa.binary.checks import MAX_MEMORY_BYTES
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.im2col import Im2col
from tilewright.isa.pto.ir import NUMBERS, Type
from tilewright.isa.pto.operand_checks import declared_plane, need_element, need_planes
from tilewright.isa.pto.scalars import Scalar, combine
from tilewright.isa.pto.signature import REQUIRED, Attribute, Signature, Site
from tilewright.isa.pto.signatures.tile_elementwise import MOVABLE

#: As in the reference, a dimension of the descriptor has 16 bits.
_LARGEST = (1 << 16) - 1


def _place_window(site: Site, shape: tuple[int, ...], within: tuple[int, ...], name: str) -> tuple[int, ...]:
    """Keeps a window of `shape` that starts `at` inside `within`, and gives its shape after any `clip`."""
    sizes = []
    for axis, index, size, room in zip(
        ("rows", "columns"), site.attributes["at"], shape, within, strict=True
    ):
        left = combine("min", size, combine("-", room, index))
        sizes.append(
            max(site.known(left, "the part within the edge"), 1) if site.attributes.get("clip") else size
        )
        site.limit(index, 0, room - sizes[-1], f"leaves the {axis} of {name}")
    return tuple(sizes)


def _transpose(site: Site) -> Type:
    need_planes(site)
    return Type(site["a"].shape[::-1], site["a"].dtype, "tile", site["a"].layout)


def _concatenate(site: Site) -> Type:
    need_planes(site)
    site.need_same("a", "b", what=("dtype", "layout"))
    a, b = site["a"], site["b"]
    if a.shape[0] != b.shape[0]:
        found = f"{site.describe('a')} and {site.describe('b')}"
        site.fail(f"needs as many rows in both, but {found}", "it puts them side by side", "b")
    return Type((a.shape[0], a.shape[1] + b.shape[1]), a.dtype, "tile", a.layout)


def _extract(site: Site) -> Type:
    need_planes(site)
    a = site["a"]
    wanted = declared_plane(site, f"tile<{a.dtype}[4, 4]>").shape
    name = f"%{site.operands['a'].written}, which is {a}"
    return Type(_place_window(site, wanted, a.shape, name), a.dtype, "tile", a.layout)


def _insert(site: Site) -> Type:
    need_planes(site)
    site.need_same("old", "a", what=("dtype", "layout"))
    name = f"%{site.operands['old'].written}, which is {site['old']}"
    _place_window(site, site["a"].shape, site["old"].shape, name)
    return site["old"]


def _fill_padding(site: Site) -> Type:
    need_planes(site)
    a = site["a"]
    site.need_dtype("a", *MOVABLE)
    need_element(site, "scalar", a.dtype)
    room = declared_plane(site, f"tile<{a.dtype}[16, 16]>") if site.declared else a
    shape = room.physical or room.shape
    if any(size < part for size, part in zip(shape, a.shape, strict=True)):
        site.fail(f"has no room in {room}: {site.describe('a')}", "enlarge it, or use TEXTRACT first", "a")
    return Type(shape, a.dtype, "tile", a.layout)


def _feature_map(site: Site) -> tuple[int, ...]:
    sizes = site.attributes["map"] or site["a"].shape
    if len(sizes) not in (4, 5, 6) or math.prod(sizes) != site["a"].elements:
        hint = "give all its elements as map=[N, H, W, C], [N, C1, H, W, C0] or [N, D, C1, H, W, C0]"
        site.fail(f"cannot read {list(sizes)} as its feature map: {site.describe('a')}", hint, "map")
    return (sizes[0], *(1,) * (6 - len(sizes)), *sizes[1:])


def _image_to_columns(site: Site) -> Type:
    site.need_dtype("a", *NUMBERS)
    a, given = site["a"], site.attributes
    if a.layout not in ("row", "nhwc"):
        site.fail(f"reads its map in row order, but {site.describe('a')}", "convert it first", "a")
    need_element(site, "pad_value", a.dtype)
    if isinstance(given["pad_value"], Scalar):
        given["pad_value"] = site.known(given["pad_value"], "`pad_value`")
    given["map"] = _feature_map(site)
    held = given["map"][2] * given["map"][5]
    given["channels"] = given["channels"] or held
    if given["channels"] > held:
        site.fail(f"has a map of only {held} channels", "lower `channels`, or leave it out", "channels")
    matrix = Im2col.of(given)
    if min(matrix.rows) < 1:
        site.fail("has a filter that is larger than the padded map", "shrink it, or add padding", "kernel")
    if max(math.prod(matrix.padded), math.prod(matrix.shape)) * item_bytes(a.dtype) > MAX_MEMORY_BYTES:
        site.fail("has too large a padded map or matrix", f"each holds at most {MAX_MEMORY_BYTES:,} bytes")
    wanted = declared_plane(site, f"tile<{a.dtype}[16, 16]>").shape if site.declared else matrix.shape
    return Type(
        _place_window(site, wanted, matrix.shape, f"its {list(matrix.shape)} matrix"), a.dtype, "tile"
    )


_AT = {"at": Attribute("scalars", (0, 0), length=2)}
_WINDOW = _AT | {"clip": Attribute("bool", False)}
_PAIR = Attribute("ints", (1, 1), low=1, high=_LARGEST, length=2)
_ONE = "%a: tile<T[4, 8]>"

SIGNATURES = {
    "TMOV": Signature(
        ("a",),
        lambda site: site["a"],
        "A copy, with its padding",
        kind="tile",
        example=(_ONE, "%d = TMOV %a"),
    ),
    "TTRANS": Signature(("a",), _transpose, "The transpose", kind="tile", example=(_ONE, "%d = TTRANS %a")),
    "TCONCAT": Signature(
        ("a", "b"),
        _concatenate,
        "The columns of `a`, and then those of `b`",
        kind="tile",
        example=(f"{_ONE}, %b: tile<T[4, 3]>", "%d = TCONCAT %a, %b"),
    ),
    "TEXTRACT": Signature(
        ("a",),
        _extract,
        "The window of the declared shape that starts `at` a row and a column",
        _WINDOW,
        kind="tile",
        pads=True,
        example=(_ONE, "%d = TEXTRACT %a {at=[1, 2]} : tile<T[2, 4]>"),
    ),
    "TINSERT": Signature(
        ("old", "a"),
        _insert,
        "`old` with its padding, and `a` put in `at` a row and a column",
        _AT,
        kind="tile",
        example=("%old: tile<T[4, 8]>, %a: tile<T[2, 4]>", "%d = TINSERT %old, %a {at=[1, 2]}"),
    ),
    "TFILLPAD": Signature(
        ("a",),
        _fill_padding,
        "`a`, and `scalar` in the rest of the declared shape, all of which is valid",
        {"scalar": Attribute("number", 0)},
        kind="tile",
        example=(_ONE, "%d = TFILLPAD %a {scalar=1} : tile<T[8, 16]>"),
    ),
    "TIMG2COL": Signature(
        ("a",),
        _image_to_columns,
        "A window of the im2col matrix of the `map` in `a`: NHWC, NC1HWC0 or NDC1HWC0. "
        "`padding` is top, left, bottom, right",
        {
            "kernel": replace(_PAIR, default=REQUIRED),
            "map": Attribute("ints", None, low=1, high=_LARGEST),
            "stride": _PAIR,
            "dilation": _PAIR,
            "padding": Attribute("ints", (0, 0, 0, 0), low=0, high=_LARGEST, length=4),
            "channels": Attribute("int", None, low=1),
            "pad_value": Attribute("number", 0),
            **_WINDOW,
        },
        kind="tile",
        example=(
            "%a: tile<T[16, 2]>",
            "%d = TIMG2COL %a {map=[1, 4, 4, 2], kernel=[3, 3], padding=[1, 1, 1, 1]}",
        ),
    ),
}
