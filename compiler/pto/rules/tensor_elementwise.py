"""Element-wise operations on tensors, each of which is a primitive."""

from collections.abc import Callable

import numpy as np

from tilewright.compiler.pto import integers
from tilewright.compiler.pto.emitter import Emitter
from tilewright.compiler.pto.rule import Operands, Rule
from tilewright.compiler.pto.tensor_forms import refuse_floats
from tilewright.compiler.quantized.layout import with_rank
from tilewright.compiler.quantized.scaling import limits, rescale
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.operations import ELEMENTWISE
from tilewright.isa.pto.signatures.tensor_elementwise import BINARY
from tilewright.isa.pto.typed import Op


def _direct(lower: Callable[..., Value]) -> Rule:
    """`lower` gets operands of one rank, which is at least 1."""

    def rule(e: Emitter, op: Op, operands: Operands) -> Value:
        refuse_floats(op)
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


def _scale(e: Emitter, op: Op, a: Value) -> Value:
    given = op.attributes
    factor, bounds = (given["multiplier"], given["shift"], given["rounding"]), (given["low"], given["high"])
    return rescale(e, a, *factor, dtype=op.result.type.dtype, zero=given["zero"], bounds=bounds)


RULES: dict[str, Rule] = {
    **dict.fromkeys(BINARY, _direct(_binary)),
    "relu": _direct(lambda e, op, a: e.elementwise("max", a, 0)),
    "cast": _direct(_cast),
    "scale": _direct(_scale),
}
