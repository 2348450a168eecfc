"""Tensor operations that only move elements. Each reads through the views before it."""

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.tensor_forms import transposed, walk_of
from tilewright.isa.pto.ir import Op, Value
from tilewright.isa.pto.scalars import weighted_sum


def _copy(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "direct")
    x = operands["x"]
    source, offset, strides = walk_of(e, x)
    return e.reshape(
        e.emit("view", x.shape or (1,), x.dtype, {"x": source}, offset=offset, strides=strides or (1,)),
        x.shape,
    )


def _reshape(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "direct, with no copy")
    return e.reshape(operands["x"], op.result.type.shape)


def _slice(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "direct")
    given, (source, offset, strides) = op.attributes, walk_of(e, operands["x"])
    axes = zip(given["sizes"], given["steps"], strides, strict=True)
    first = weighted_sum((offset, 1), *zip(given["starts"], strides, strict=True))
    return e.read(source, given["sizes"], first, [step * stride * (size > 1) for size, step, stride in axes])


def _transpose(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "direct, as a view")
    return transposed(e, operands["x"], op.attributes["order"])


RULES: dict[str, Rule] = {
    "copy": _copy,
    "reshape": _reshape,
    "tw.reshape": _reshape,
    "slice": _slice,
    "transpose": _transpose,
    "layout_transform": _transpose,
}
COPIES = dict.fromkeys(("copy", "slice", "layout_transform"), True)
