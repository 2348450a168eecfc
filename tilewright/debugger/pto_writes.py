"""Which bytes of a segment an operation is about to write."""

import numpy as np

from tilewright.debugger.views import as_bytes
from tilewright.golden.pto.call import Call, Fault
from tilewright.golden.pto.interpreter import Interpreter, semantics
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.ir import Op


def bytes_to_be_written(interpreter: Interpreter, op: Op) -> Array:
    """None of them, if the operation will fault."""
    try:
        if all(limit.low <= interpreter.resolve(limit.number) <= limit.high for limit in op.limits):
            attributes = {key: interpreter.resolve(value) for key, value in op.attributes.items()}
            operands = {role: interpreter.values[value.name] for role, value in op.operands.items()}
            call = Call(op, operands, attributes)
            return _strided(call) if op.name in ("write", "TSTORE") else _by_trial(call)
    except (Fault, ZeroDivisionError):
        pass
    return np.zeros(0, np.int64)


def _strided(call: Call) -> Array:
    given, size = (
        call.attributes,
        item_bytes(call.op.operands["a" if "a" in call.operands else "x"].type.dtype),
    )
    elements = np.array(given["offset"], np.int64)
    for count, stride in zip(given["extent"], given["strides"], strict=True):
        elements = elements[..., None] + np.arange(count) * stride
    return (elements[..., None] * size + np.arange(size)).reshape(-1)


def _by_trial(call: Call) -> Array:
    """What is stored differs from the segment's contents or from their complement, so both are tried."""
    segment = call["into"]
    written = np.zeros(segment.nbytes, bool)
    for before in (as_bytes(segment), ~as_bytes(segment)):
        after = before.copy()
        operands = {**call.operands, "into": after.view(segment.dtype).reshape(segment.shape)}
        with np.errstate(all="ignore"):
            semantics()[call.op.name](Call(call.op, operands, call.attributes))
        written |= after != before
    return np.flatnonzero(written)
