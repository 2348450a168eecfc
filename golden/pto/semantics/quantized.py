"""The back end's primitives as operations of the language. `golden/interpreter` says what they compute."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from tilewright.golden.pto.call import Call, Fault, Semantics
from tilewright.golden.pto.primitives import evaluate
from tilewright.golden.pto.primitives.matrix import finish_sums
from tilewright.golden.pto.semantics.memory import place
from tilewright.isa.dtypes import Array, dtype_name
from tilewright.isa.pto import ir
from tilewright.isa.pto.primitive_names import FLOAT_LANE_NAMES, LANE_NAMES, MATRIX_NAMES, POOL_NAMES
from tilewright.isa.pto.requantizing import UNSCALED


def as_op(
    name: str,
    call: Call,
    dtype: str = "",
    changes: Mapping[str, object] | None = None,
    shape: tuple[int, ...] = (),
) -> ir.Op:
    result = ir.Value(name, ir.Type(shape or call.type.shape, dtype or call.type.dtype))
    operands = {
        role: ir.Value(role, ir.Type(x.shape, dtype_name(x.dtype))) for role, x in call.operands.items()
    }
    return ir.Op(name, (result,), operands, {**call.attributes, **(changes or {})})


def _primitive(name: str, call: Call) -> Array:
    return evaluate(as_op(name, call), call.operands)


def _matrix(name: str, call: Call) -> Array:
    operands, x = dict(call.operands), call["x"]
    if "x_low" in operands:
        x = x.astype(np.int16) << 8 | call["x_low"]
    if "shifts" in operands:
        operands["shifts"] = np.minimum(call["shifts"], 62)
    sums = evaluate(as_op(name, call, "i32", UNSCALED), {"x": x, "w": call["w"]}).astype(np.int64)
    if "sums" in operands:
        sums += call["sums"].astype(np.int64) << call.attributes["sums_shift"]
    return finish_sums(as_op(name, call), operands, sums)


def _host(call: Call) -> tuple[Array, ...]:
    if call.host is None:
        raise Fault("has no host to run on", "run the program with `tilewright.run`")
    return tuple(call.host(call.op, list(call.operands.values())))


SEMANTICS: dict[str, Semantics] = {
    **{name: partial(_matrix, primitive) for name, primitive in MATRIX_NAMES.items()},
    **{
        name: partial(_primitive, primitive)
        for name, primitive in (LANE_NAMES | FLOAT_LANE_NAMES | POOL_NAMES).items()
    },
    **{name: partial(_primitive, name) for name in ("take", "assemble", "bitcast")},
    "view": lambda call: place(call, "x", call["x"].dtype).copy(),
    "host": _host,
}
