"""The operations that are primitives already, or a step in a chain of partial sums."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library.emitter import Emitter, machine_type
from tilewright.compiler.library.indexing import take_at
from tilewright.compiler.library.integers import cast
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.isa.pto.ir import FLOATS, Op, Type, Value
from tilewright.isa.pto.operations import LANE_NAMES, MATRIX_NAMES, MOVES, POOL_NAMES
from tilewright.isa.pto.requantizing import UNSCALED

#: Beyond this, `(b - b_zero) << 20` wraps.
_SMALL_SCALAR = 1 << 11


def _same(e: Emitter, op: Op, operands: Operands) -> Value:
    kind, name = op.result.type, POOL_NAMES.get(op.name, op.name)
    if op.name in POOL_NAMES and kind.dtype in FLOATS:
        e.need_floats()
    return e.emit(name, kind.shape, machine_type(kind.dtype), operands, **op.attributes)


def _lanes(e: Emitter, op: Op, operands: Operands) -> Value:
    kind, given, operands = op.result.type, dict(op.attributes), dict(operands)
    name, scalar = LANE_NAMES[op.name], given.get("scalar", 0)
    is_immediate = isinstance(scalar, int) and abs(scalar - given.get("b_zero", scalar)) < _SMALL_SCALAR
    if "scalar" in given and not is_immediate:
        operands["b"] = e.reshape(e.as_tensor(given.pop("scalar")), (1,) * len(kind.shape))
    if "table" in operands:
        operands["table"] = e.reshape(operands["table"], (operands["table"].type.elements,))
    return e.emit(name, kind.shape, kind.dtype, operands, **given)


def _matrix(e: Emitter, op: Op, operands: Operands) -> Value:
    name, kind, x, w = MATRIX_NAMES[op.name], op.result.type, operands["x"], operands["w"]
    given = {key: value for key, value in op.attributes.items() if key not in ("macs", "sums_shift")}
    if "x_low" in operands:
        high, low = (e.elementwise("cast", part, dtype="i16") for part in (x, operands["x_low"]))
        x = e.elementwise("or", e.elementwise("shl", high, 8), low)
    batch = (1,) * (len(kind.shape) == 2)
    factors = {"x": e.reshape(x, batch + x.shape), "w": e.reshape(w, batch + w.shape)}
    parameters = {
        role: e.reshape(operands[role], (operands[role].type.elements,))
        for role in ("bias", "multipliers", "shifts", "table")
        if role in operands
    }
    if "shifts" in parameters and (shifts := e.data(parameters["shifts"])) is not None:
        parameters["shifts"] = e.constant(np.minimum(shifts, 62))
    if "sums" in operands and e.on_tiles:
        parameters["sums"] = e.reshape(operands["sums"], batch + kind.shape)
        given["sums_shift"] = op.attributes["sums_shift"]
    if "sums" not in operands or e.on_tiles:
        result = e.emit(name, batch + kind.shape, kind.dtype, factors | parameters, **given)
        return e.reshape(result, kind.shape)
    e.note("lowering", "expansion: the vector unit adds the earlier sums")
    own = e.reshape(e.emit(name, batch + kind.shape, "i32", factors, **(given | UNSCALED)), kind.shape)
    shift, earlier = op.attributes["sums_shift"], operands["sums"]
    total = e.elementwise("add", own, e.elementwise("shl", earlier, shift) if shift else earlier)
    return _drain(e, total, kind.dtype, parameters, {key: given[key] for key in UNSCALED})


def _drain(e: Emitter, total: Value, dtype: str, parameters: Operands, ending: Mapping[str, Any]) -> Value:
    """The ending of a matrix operation, for sums that have left the accumulator."""
    shape, count, channels = total.shape, total.type.elements, total.shape[-1]
    if "bias" in parameters:
        total = e.elementwise("add", total, e.reshape(parameters["bias"], (*(1,) * len(shape[1:]), channels)))
    if "shifts" in parameters:
        # Only the matrix unit has a shift for each channel. The sums enter as an empty product's bias.
        operands = {
            "x": e.constant(np.zeros((1, 1, 1), np.int8)),
            "w": e.constant(np.zeros((1, 1, count), np.int8)),
            "bias": e.reshape(total, (count,)),
        }
        for role in ("multipliers", "shifts"):
            repeated = e.read(parameters[role], (count // channels, channels), 0, (0, 1))
            operands[role] = e.reshape(repeated, (count,))
        total = e.reshape(
            e.emit("qmatmul", (1, 1, count), dtype, operands, x_zero=0, w_zero=0, **ending), shape
        )
    elif ending != UNSCALED or dtype != "i32":
        scaling = {key: value for key, value in ending.items() if key != "multiplier"}
        total = e.elementwise("requantize", total, ending["multiplier"], dtype, a_zero=0, **scaling)
    if "table" in parameters:
        return e.emit("lookup", shape, dtype, {"a": total, "table": parameters["table"]})
    return total


def _take(e: Emitter, op: Op, operands: Operands) -> Value:
    if "indices" not in operands:
        return _same(e, op, operands)
    e.note("lowering", "expansion into a pipelined loop over the indices")
    x, axis, indices = operands["x"], op.attributes["axis"], cast(e, operands["indices"], "i32")
    # As an unsigned number, a negative index is too large.
    worst = reduce(e, "pool_max", cast(e, indices, "u32"), [0])
    e.check(e.as_scalar(worst), 0, x.shape[axis] - 1, f"take has an index outside axis {axis}")
    return take_at(e, x, axis, indices)


def _view(e: Emitter, op: Op, operands: Operands) -> Value:
    return e.read(operands["x"], op.result.type.shape, op.attributes["offset"], op.attributes["strides"])


def _host(e: Emitter, op: Op, operands: Operands) -> tuple[Value, ...]:
    types = [Type(v.type.shape, machine_type(v.type.dtype)) for v in op.results]
    e.note("lowering", "host, as the program asks")
    results = e.host(op.attributes["kind"], list(operands.values()), types)
    # Passed by keyword, an attribute's name might collide with a parameter's.
    e.ops[-1] = replace(e.ops[-1], attributes=op.attributes)
    return results


RULES: dict[str, Rule] = {
    **dict.fromkeys(MATRIX_NAMES, _matrix),
    **dict.fromkeys(LANE_NAMES, _lanes),
    **dict.fromkeys((*POOL_NAMES, "assemble", "bitcast"), _same),
    "take": _take,
    "view": _view,
    "host": _host,
}
COPIES = dict.fromkeys(MOVES, True)
