"""Constants, segments, and the operations that read and write them."""

import math
from dataclasses import replace

import numpy as np

from tilewright.isa.dtypes import DTYPES, Array, item_bytes
from tilewright.isa.numbers import may_overlap
from tilewright.isa.pto.ir import INTEGERS, SCALAR, Kind, Type, dense_strides
from tilewright.isa.pto.scalars import Number, combine, weighted_sum
from tilewright.isa.pto.signature import Attribute, Signature, Site

#: A place is given by its first index, or by an offset and strides.
PLACE = {
    "at": Attribute("scalars", None),
    "offset": Attribute("scalar", None),
    "strides": Attribute("ints", None, low=-(1 << 30), high=1 << 30),
    "bitcast": Attribute("bool", False),
}


def locate(
    site: Site, role: str, shape: tuple[int, ...], dtype: str, *, clip: bool = False
) -> tuple[int, ...]:
    """Turns a place in the operand `role` into `offset`, `strides` and `extent`, and gives the extent."""
    given, memory = site.attributes, site[role]
    name = f"%{site.operands[role].written}, which is {memory}"
    if dtype != memory.dtype and not given["bitcast"]:
        site.fail(f"moves {dtype}, but {site.describe(role)}", "no cast is implicit; convert it first", role)
    if given["at"] is not None and (given["offset"] is not None or given["strides"] or given["bitcast"]):
        site.fail("has two places", "give either `at`, or `offset` and `strides`", "at")
    sizes = given.get("sizes")
    if sizes is not None and (
        len(sizes) != len(shape)
        or clip
        or given["offset"] is not None
        or given["strides"]
        or given["bitcast"]
    ):
        site.fail(
            f"needs {len(shape)} sizes, and a place that is given by `at`",
            "give a size for each axis, and no `clip`",
            "sizes",
        )
    offset: Number
    if given["offset"] is None and given["strides"] is None and not given["bitcast"]:
        at = (0,) * len(memory.shape) if given["at"] is None else given["at"]
        if len(at) != len(memory.shape) or len(shape) > len(at):
            site.fail(
                f"of {len(shape)} axes at {len(at)} indices does not suit {name}",
                "give an index for each axis",
                "at",
            )
        # Fewer axes than the memory has are its last ones.
        box, skipped = [*(1,) * (len(at) - len(shape)), *shape], len(at) - len(shape)
        for axis, (index, size) in enumerate(zip(at, memory.shape, strict=True)):
            if clip:
                left = combine("min", box[axis], combine("-", size, index))
                box[axis] = max(site.known(left, "the part of the tile within the tensor"), 1)
            if sizes is not None and axis >= skipped:
                site.limit(
                    sizes[axis - skipped],
                    0,
                    box[axis],
                    f"has a size beyond its bound of {box[axis]} on axis {axis}",
                )
                site.limit(index, 0, size, f"leaves axis {axis} of {name}")
                site.limit(
                    combine("+", index, sizes[axis - skipped]), 0, size, f"leaves axis {axis} of {name}"
                )
            else:
                site.limit(index, 0, size - box[axis], f"leaves axis {axis} of {name}")
        strides = dense_strides(memory.shape)
        offset, shape, strides = (
            weighted_sum(*zip(at, strides, strict=True)),
            tuple(box[skipped:]),
            strides[skipped:],
        )
    else:
        offset = given["offset"] or 0
        strides = dense_strides(shape) if given["strides"] is None else given["strides"]
        if len(strides) != len(shape) or clip:
            site.fail(
                f"needs {len(shape)} strides, and no `clip`",
                "give one stride for each axis, in elements",
                "strides",
            )
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        last = memory.bytes // item_bytes(dtype) - 1 - sum(max(reach, 0) for reach in reaches)
        site.limit(offset, -sum(min(reach, 0) for reach in reaches), last, f"leaves {name}")
    given |= {"at": None, "offset": offset, "strides": tuple(strides), "extent": shape}
    return shape


def _load(site: Site) -> Type:
    kind: Kind = "tile" if site.name == "TLOAD" else "tensor"
    result = site.result(f"{kind}<{site['from'].dtype}[16, 16]>")
    shape = locate(site, "from", result.shape, result.dtype, clip=site.attributes["clip"])
    return Type(shape, result.dtype, kind, result.layout)


def _store(site: Site) -> tuple[()]:
    source = site["a" if "a" in site else "x"]
    locate(site, "into", source.shape, source.dtype)
    if may_overlap(zip(source.shape, site.attributes["strides"], strict=True)):
        site.fail(
            "may write an element twice", "make each stride at least the span of the smaller ones", "strides"
        )
    return ()


def _constant(site: Site) -> Type:
    result, given = site.result("tensor<i32[2, 3]>"), site.attributes
    if result.kind == "segment" or (given["values"] is None) == (given["data"] is None):
        site.fail("is a tensor or a tile with one source", 'give values=[1, 2], values=0 or data=b64"..."')
    if given["data"] is None:
        array = _from_values(site, result)
    elif len(given["data"]) != result.bytes:
        site.fail(
            f"has {len(given['data']):,} bytes, not {result.bytes:,}", "correct the type or the data", "data"
        )
    else:
        array = np.frombuffer(given["data"], DTYPES[result.dtype]).reshape(result.shape)
    if result.dtype in ("pred", "bool") and array.view(np.uint8).max() > 1:
        site.fail(f"of {result.dtype} holds more than 1", "use 0 and 1", "values")
    site.attributes = {"data": array}
    return replace(result, physical=None, pad=None)


def _from_values(site: Site, result: Type) -> Array:
    def flatten(value: object) -> list[object]:
        return [leaf for item in value for leaf in flatten(item)] if isinstance(value, tuple) else [value]

    values, dtype = flatten(site.attributes["values"]), DTYPES[result.dtype]
    whole = dtype.kind in "iub"
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    if not all(
        isinstance(v, int) and low <= v <= high if whole else isinstance(v, int | float) for v in values
    ):
        hint = f"use whole numbers from {low} to {high}" if whole else "use numbers"
        site.fail(f"has a value that is no {result.dtype}", hint, "values")
    if len(values) not in (1, result.elements):
        site.fail(
            f"has {len(values)} values, not {result.elements}", "give all of them, or one for all", "values"
        )
    with np.errstate(over="ignore"):
        array = np.array(values, np.int64 if whole else np.float64).astype(dtype)
    return np.broadcast_to(array[0], result.shape) if len(values) == 1 else array.reshape(result.shape)


def _segment(site: Site) -> Type:
    if site.attributes["fill"] != 0 and item_bytes(site.result("segment<i32[M, N]>").dtype) > 4:
        site.fail("cannot fill elements of 64 bits", "store them instead", "fill")
    return replace(site.result("segment<i32[M, N]>"), kind="segment")


def _element(site: Site) -> Type:
    site.need_dtype("x", *INTEGERS, "pred")
    site.attributes |= {"offset": None, "strides": None, "bitcast": False}
    locate(site, "x", (), site["x"].dtype)
    return SCALAR


def _whole(site: Site) -> Type:
    tile = site["a"]
    if tile.physical and tile.pad is None:
        site.fail(
            f"would read undefined padding: {site.describe('a')}", "give its type a pad, as in pad=zero", "a"
        )
    return Type(tile.physical or tile.shape, tile.dtype, "tile", tile.layout)


def _reshaped(site: Site) -> Type:
    shape = site.result(f"tile<{site['x'].dtype}[1, {site['x'].elements}]>").shape
    if math.prod(shape) != site["x"].elements:
        site.fail(f"cannot give the shape {list(shape)}: {site.describe('x')}", "keep the number of elements")
    return Type(shape, site["x"].dtype, "tile")


#: With `sizes`, which may be known only at run time, the value's shape is only a bound.
_STORING = PLACE | {"sizes": Attribute("scalars", None)}
_LOADING = _STORING | {"clip": Attribute("bool", False), "fill": Attribute("float", 0.0)}

SIGNATURES = {
    "constant": Signature(
        (),
        _constant,
        "`values`, nested or flat, or one for all; or the little-endian bytes of `data`",
        {"values": Attribute("any", None), "data": Attribute("bytes", None)},
    ),
    "segment": Signature(
        (),
        _segment,
        "A segment of the program's own, which starts as zeros, or with the bits `fill` in each element",
        {"fill": Attribute("scalar", 0)},
    ),
    "read": Signature(("from",), _load, "A strided copy out of a tensor or a segment", _LOADING),
    "write": Signature(("x", "into"), _store, "A strided copy into a segment", _STORING),
    "TLOAD": Signature(
        ("from",),
        _load,
        "Reads the valid region",
        _LOADING,
        kind="tile",
        pads=True,
        example=("%m: tensor<T[8, 8]>", "%d = TLOAD %m {at=[2, 0]} : tile<T[4, 8]>"),
    ),
    "TSTORE": Signature(
        ("a", "into"),
        _store,
        "Writes the valid region",
        _STORING,
        kind="tile",
        example=("%a: tile<T[4, 8]>, %m: out segment<T[8, 8]>", "TSTORE %a, %m {at=[2, 0]}"),
    ),
    "element": Signature(("x",), _element, "The element `at`, as a scalar", {"at": PLACE["at"]}, kind=None),
    "tw.reshape": Signature(
        ("x",), _reshaped, "The same elements in another shape, with no copy", kind="tile"
    ),
    "tw.whole": Signature(("a",), _whole, "The tile with its padding made valid", kind="tile"),
}
