"""The primitives that only move data, and work for the host."""

import math

import numpy as np

from tilewright.isa.diagnostics import quote
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import INTEGERS, Type
from tilewright.isa.pto.signature import Attribute, Signature, Site
from tilewright.isa.pto.signatures.memory import PLACE, locate


def _view(site: Site) -> Type:
    shape, dtype = site.result(f"tensor<{site['x'].dtype}[4, 8]>").shape, site["x"].dtype
    site.attributes |= {"at": None, "bitcast": False}
    return Type(locate(site, "x", shape, dtype), dtype)


def _take(site: Site) -> Type:
    x, axis, indices = site["x"], site.attributes["axis"], site.attributes["indices"]
    if axis >= len(x.shape):
        site.fail(f"has no axis {axis}: {site.describe('x')}", "axes count from 0", "axis")
    if ("indices" in site) == (indices is not None):
        site.fail("needs one list of indices", "write `take %x, %indices` or `take %x {indices=[2, 0]}`")
    if "indices" in site:
        site.need_dtype("indices", *INTEGERS)
        site.need_rank("indices", 1)
        return Type((*x.shape[:axis], *site["indices"].shape, *x.shape[axis + 1 :]), x.dtype)
    if not indices or max(indices) >= x.shape[axis]:
        hint = f"give one or more, each from 0 to {x.shape[axis] - 1}"
        site.fail(f"has indices that do not suit axis {axis}: {site.describe('x')}", hint, "indices")
    return Type((*x.shape[:axis], len(indices), *x.shape[axis + 1 :]), x.dtype)


def _bitcast(site: Site) -> Type:
    result = site.result("tensor<u8[16]>")
    if result.bytes != site["x"].bytes or result.dtype == "pred":
        site.fail(f"cannot give {result}: {site.describe('x')}", "keep the number of bytes, and make no pred")
    return Type(result.shape, result.dtype)


def _assemble(site: Site) -> Type:
    result, given = site.result("tensor<i8[4, 8]>"), site.attributes
    count, strides = len(site.operands), given["strides"]
    if not isinstance(strides, tuple) or not count == len(strides) == len(given["offsets"]):
        site.fail("needs a place for each operand", "write {offsets=[0, 4], strides=[[8, 1], [8, 1]]}")
    covered, total = np.zeros(result.elements, bool), 0
    for role, offset, steps in zip(site.operands, given["offsets"], strides, strict=True):
        site.need_dtype(role, result.dtype)
        total += site[role].elements
        if total > result.elements:
            break
        try:
            np.ndarray(site[role].shape, bool, covered, offset, _whole_numbers(steps))[...] = True
        except (ValueError, TypeError, OverflowError):
            hint = "give it one stride for each axis, and keep it within the result"
            site.fail(f"has no such place in {result}: {site.describe(role)}", hint, role)
    if np.count_nonzero(covered) != total:
        site.fail("writes an element twice", "give the operands places that do not overlap", "offsets")
    fill, numbers = given.pop("fill"), np.iinfo(DTYPES[result.dtype]) if result.dtype in INTEGERS else None
    if fill and not (numbers and numbers.min <= fill <= numbers.max):
        site.fail(f"cannot fill {result.dtype} with {fill:,}", "use an integer in its range, or 0", "fill")
    if total < result.elements:
        given["fill"] = fill
    return Type(result.shape, result.dtype)


def _whole_numbers(steps: object) -> list[int]:
    if not isinstance(steps, tuple) or not all(type(step) is int and abs(step) <= 1 << 30 for step in steps):
        raise TypeError
    return list(steps)


def _host(site: Site) -> list[Type]:
    given, results = site.attributes, [Type(kind.shape, kind.dtype) for kind in site.declared]
    if given["payload"] is None:
        del given["payload"]
    for key in given.keys() - {"payload"}:
        if not _is_plain(given[key]):
            site.fail(
                f"cannot pass {quote(key)} on", "give finite numbers, words, texts or lists of them", key
            )
    if given["kind"] in ("quantize", "dequantize"):
        _check_conversion(site, results)
    elif given["kind"] == "convert":
        if len(site.operands) != 1 or [kind.elements for kind in results] != [site["x0"].elements]:
            site.fail("converts one tensor to another of its size", "give one operand, and the result's type")
    elif given["kind"] not in ("empty", "python") and "payload" not in given:
        site.fail(f"of the kind {given['kind']} needs a payload", 'add payload=b64"..."', "kind")
    return results


def _check_conversion(site: Site, results: list[Type]) -> None:
    given, types = site.attributes, [*(value.type for value in site.operands.values()), *results]
    real, whole = (
        (types[0], types[-1])[:: 1 if given["kind"] == "quantize" else -1] if types else (None, None)
    )
    if not (real and whole and len(site.operands) == len(results) == 1 and real.shape == whole.shape):
        site.fail("converts one tensor to another of its shape", "give one operand, and the result's type")
    if real.dtype != "f32" or whole.dtype not in INTEGERS:
        site.fail(f"cannot {given['kind']} {types[0]} to {types[-1]}", "it converts between f32 and integers")
    scale, zero = given.get("scale"), given.get("zero")
    if not (isinstance(scale, int | float) and scale > 0 and isinstance(zero, int) and abs(zero) < 1 << 31):
        site.fail("needs a positive `scale` and a whole `zero`", "add, for example, scale=0.5, zero=0")


def _is_plain(value: object) -> bool:
    """Whether a compiled program's file can hold it."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int | str)


SIGNATURES = {
    "view": Signature(
        ("x",),
        _view,
        "Element `offset + index . strides` of `x`",
        {"offset": Attribute("scalar", 0), "strides": PLACE["strides"]},
    ),
    "take": Signature(
        ("x", "indices?"),
        _take,
        "The entries `indices` along `axis`; as an operand, they are known only at run time",
        {"axis": Attribute("int", 0, low=0), "indices": Attribute("ints", None, low=0)},
    ),
    "bitcast": Signature(("x",), _bitcast, "The same little-endian bytes, as another type and shape"),
    "assemble": Signature(
        ("x*",),
        _assemble,
        "Operand k at `offsets[k] + index . strides[k]`, and `fill` elsewhere",
        {"offsets": Attribute("ints", low=0), "strides": Attribute("any"), "fill": Attribute("int", 0)},
    ),
    "host": Signature(
        ("x*",),
        _host,
        "Work that the runtime does between two kernels",
        {
            "kind": Attribute(
                "word",
                choices=("tflite", "onnx", "pto", "quantize", "dequantize", "convert", "empty", "python"),
            ),
            "payload": Attribute("bytes", None),
        },
        is_open=True,
    ),
}
