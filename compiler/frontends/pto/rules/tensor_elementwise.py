"""Element-wise operations on tensors, each of which is a primitive."""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library import integers
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.compiler.library.quantized.scaling import limits, rescale
from tilewright.compiler.library.tensor_forms import on_floats
from tilewright.golden.pto.tile_numbers import element
from tilewright.isa.dtypes import DTYPES, FLOATS
from tilewright.isa.pto.ir import Op, Value
from tilewright.isa.pto.operations import ELEMENTWISE
from tilewright.isa.pto.signatures.tensor_elementwise import BINARY, FLOAT_FUNCTIONS


def _direct(for_integers: Callable[..., Value] | None, for_floats: Callable[..., Value]) -> Rule:
    """Each gets operands of one rank, which is at least 1."""

    def rule(e: Emitter, op: Op, operands: Operands) -> Value:
        lower = for_floats if on_floats(e, op) or not for_integers else for_integers
        e.note("lowering", "direct")
        shape = op.result.type.shape
        return e.reshape(lower(e, op, *(with_rank(e, x, len(shape) or 1) for x in operands.values())), shape)

    return rule


def _binary(e: Emitter, op: Op, a: Value, b: Value | int | None = None) -> Value:
    if isinstance(scalar := op.attributes["scalar"], int):
        b = int(np.array(scalar % 2**32).astype(DTYPES[a.dtype]))
    elif scalar is not None:
        start = len(e.ops)
        b = with_rank(e, integers.cast(e, e.as_tensor(scalar), a.dtype), len(a.shape))
        _move_before_chain(e, start)
    return e.elementwise(op.name, a, b)


def _float_binary(e: Emitter, op: Op, a: Value, b: Value | float | None = None) -> Value:
    if isinstance(scalar := op.attributes["scalar"], int | float):
        b = float(element(scalar, DTYPES[a.dtype]))
    elif scalar is not None:
        start = len(e.ops)
        b = with_rank(e, floats.cast(e, e.as_tensor(scalar), a.dtype), len(a.shape))
        _move_before_chain(e, start)
    return floats.apply(e, f"f{op.name}", a, b)


def _move_before_chain(e: Emitter, start: int) -> None:
    """Only adjacent operations share a stage, so those from `start` on must not stand within a chain."""
    moved, first = e.ops[start:], start
    needed = {value for op in moved for value in op.operands.values()}
    while first and (op := e.ops[first - 1]).name in (*ELEMENTWISE, "reshape"):
        if op.result in needed or op.layer != e.layer:
            break
        first -= 1
    e.ops[first:] = moved + e.ops[first:start]


def _cast(e: Emitter, op: Op, a: Value) -> Value:
    dtype = op.result.type.dtype
    if op.attributes["sat"]:
        (lowest, highest), (low, high) = limits(a.dtype), limits(dtype)
        if "u32" not in (a.dtype, dtype) and (low > lowest or high < highest):
            return rescale(e, a, 1, dtype=dtype)
        a = e.elementwise("max", a, low) if low > lowest else a
        a = e.elementwise("min", a, high) if high < highest else a
    return e.elementwise("cast", a, dtype=dtype)


def _float_cast(e: Emitter, op: Op, a: Value) -> Value:
    dtype, mode, saturates = op.result.type.dtype, op.attributes["rmode"], op.attributes["sat"]
    if dtype not in FLOATS or (a.dtype not in FLOATS and not saturates):
        return floats.cast(e, a, dtype, mode, saturates)
    largest = float(ml_dtypes.finfo(DTYPES[dtype]).max) if saturates else math.inf
    a = a if a.dtype in FLOATS else floats.cast(e, a, dtype, mode)
    return floats.apply(e, "fcvt", a, None, dtype, rmode=mode, low=-largest, high=largest)


def _float_scale(e: Emitter, op: Op, a: Value) -> Value:
    return floats.apply(e, "fmul", a, float(element(op.attributes["factor"], DTYPES["f32"])))


def _scale(e: Emitter, op: Op, a: Value) -> Value:
    given = op.attributes
    factor, bounds = (given["multiplier"], given["shift"], given["rounding"]), (given["low"], given["high"])
    return rescale(e, a, *factor, dtype=op.result.type.dtype, zero=given["zero"], bounds=bounds)


RULES: dict[str, Rule] = {
    **dict.fromkeys((*BINARY, "div"), _direct(_binary, _float_binary)),
    **dict.fromkeys(FLOAT_FUNCTIONS, _direct(None, lambda e, op, a: floats.apply(e, f"f{op.name}", a))),
    "relu": _direct(
        lambda e, op, a: e.elementwise("max", a, 0), lambda e, op, a: floats.clamp(e, a, 0, math.inf)
    ),
    "cast": _direct(_cast, _float_cast),
    "scale": _direct(_scale, _float_scale),
}
