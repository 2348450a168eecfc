"""Scales and converts the sums of a matrix operation on tiles."""

import math
from collections.abc import Mapping
from typing import Any

from tilewright.compiler.library.blockwise import blockwise
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.exact.bits import choose, holds
from tilewright.compiler.library.exact.rounding import convert
from tilewright.compiler.library.exact.scaling import times
from tilewright.compiler.library.integers import cast, compare
from tilewright.compiler.library.quantized.scaling import limits, rescale
from tilewright.isa.pto.ir import FLOATS, Value
from tilewright.isa.pto.post_process import SIGNIFICAND_BITS, STAGE_BITS
from tilewright.isa.spec.expression import MAX_SHIFT

#: Scaled sums are cut to this many bits, which is beyond any stage and far from overflow.
_BITS = 20
_BOUNDS = (-(1 << _BITS), 1 << _BITS)
#: The modes that the `scale` primitive has.
_NATIVE = {"rtm": "floor", "rhb": "up", "rna": "away"}


def post_process(e: Emitter, sums: Value, given: Mapping[str, Any], dtype: str) -> Value:
    """`sums` are `f32`, or `i32` for either kind of integer."""
    if given["shift"]:
        return rescale(e, sums, 1, given["shift"], dtype=dtype)
    if given["scale"] is None:
        return e.elementwise("max", sums, 0) if given["relu"] and dtype == "i32" else cast(e, sums, dtype)
    if dtype in FLOATS:
        return convert(e, _float_scaled(e, sums, given, dtype, given["rmode"]), dtype, saturate=given["sat"])
    if sums.dtype == "f32":
        # Rounded to odd, the product lies on the same side of every integer and tie as the exact one.
        whole = convert(e, _float_scaled(e, sums, given, "f32", "rto"), "i32", given["rmode"], saturate=True)
        scaled = rescale(e, whole, 1, bounds=_BOUNDS)
    elif given["slope"] == given["scale"]:
        scaled = _scaled(e, sums, given["scale"], given["rmode"])
    else:
        scaled = _scaled(e, e.elementwise("max", sums, 0), given["scale"], given["rmode"])
        if given["slope"]:
            negative = _scaled(e, e.elementwise("min", sums, 0), given["slope"], given["rmode"])
            scaled = e.elementwise("add", scaled, negative)
    half, offset = 1 << STAGE_BITS[dtype] - 1, given["offset"]
    staged = rescale(e, scaled, 1, zero=offset, bounds=(offset - half, offset + half - 1))
    return (
        rescale(e, staged, 1, dtype=dtype, bounds=limits(dtype)) if given["sat"] else cast(e, staged, dtype)
    )


def _float_scaled(e: Emitter, sums: Value, given: Mapping[str, Any], dtype: str, rmode: str) -> Value:
    def compute(x: Value) -> Value:
        scaled = times(e, x, given["scale"], dtype, rmode)
        if given["slope"] == given["scale"]:
            return scaled
        negative = holds(e, "lt", x, 0.0) if x.dtype == "f32" else compare(e, "lt", x, 0)
        return choose(e, negative, times(e, x, given["slope"], dtype, rmode), scaled)

    return compute(sums) if {given["scale"], given["slope"]} <= {0, 1} else blockwise(e, compute, dtype, sums)


def _times(e: Emitter, x: Value, factor: float, rounding: str) -> Value:
    fraction, exponent = math.frexp(factor)
    multiplier, shift = int(fraction * 2**SIGNIFICAND_BITS), SIGNIFICAND_BITS - exponent
    # Past either end of these shifts the result stays the same: it is at a bound, or far below one half.
    multiplier <<= min(max(-shift, 0), _BITS - SIGNIFICAND_BITS + 1)
    return rescale(e, x, multiplier, min(max(shift, 0), MAX_SHIFT), rounding, bounds=_BOUNDS)


def _scaled(e: Emitter, x: Value, factor: float, mode: str) -> Value:
    if mode in _NATIVE:
        return _times(e, x, factor, _NATIVE[mode])
    # The floor and the ceiling of twice the value add up to its quarters, with an odd count if inexact.
    quarters = e.elementwise("sub", _times(e, x, 2 * factor, "floor"), _times(e, x, -2 * factor, "floor"))
    nudge: Value | int = 3
    if mode == "rtz":
        nudge = e.elementwise("and", e.elementwise("shr", quarters, 31), 3)
    elif mode != "rtp":
        is_odd = e.elementwise("and", e.elementwise("shr", quarters, 2), 1)
        if mode == "rne":
            nudge = e.elementwise("add", is_odd, 1)
        else:
            nudge = e.elementwise("mul", e.elementwise("xor", is_odd, 1), 3)
    return e.elementwise("shr", e.elementwise("add", quarters, nudge), 2)
