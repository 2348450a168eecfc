"""Tile operations that work element by element, on the vector unit."""

from functools import partial

import numpy as np

from tilewright.compiler.pto import integers
from tilewright.compiler.pto.emitter import Emitter, NeedsHost, machine_type
from tilewright.compiler.pto.rule import Operands, Rule
from tilewright.compiler.quantized.scaling import limits
from tilewright.golden.pto.tile_numbers import element
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Scalar
from tilewright.isa.pto.typed import FLOATS, Op

_INSTRUCTIONS = ("TADD", "TSUB", "TMUL", "TAND", "TOR", "TXOR", "TSHL", "TSHR", "TMAX", "TMIN")
_FLOAT_ONLY = ("TEXP", "TLOG", "TRECIP", "TSQRT", "TRSQRT")
_NO_FLOATS = "the machine has no floats"


def on_integers(rule: Rule) -> Rule:
    """`rule`, unless an operand is a float."""

    def guarded(e: Emitter, op: Op, operands: Operands) -> Value:
        if any(value.dtype in FLOATS for value in operands.values()):
            raise NeedsHost(_NO_FLOATS)
        result = rule(e, op, operands)
        assert isinstance(result, Value)
        return result

    return guarded


def needs_floats(e: Emitter, op: Op, operands: Operands) -> Value:
    raise NeedsHost(_NO_FLOATS)


def binary(e: Emitter, name: str, a: Value, b: Value | int) -> Value:
    """The two-operand operation `name`, on integers that broadcast."""
    if name in _INSTRUCTIONS:
        return e.elementwise(name[1:].lower(), a, b)
    divisor = b if isinstance(b, Value) else integers.constant_like(e, a, b)
    e.check_none(integers.compare(e, "eq", divisor, 0), "divides by zero")
    how = "a multiplication or a shift" if integers.only_value(e, divisor) else "long division"
    e.note("lowering", f"expansion into {how}")
    return integers.divide(e, a, divisor, floor=name == "TREM")[name == "TREM"]


def _bits_type(dtype: str) -> str:
    return f"u{8 * item_bytes(dtype)}" if dtype in FLOATS else dtype


def _scalar(op: Op, dtype: str) -> int | Scalar:
    """The scalar as an element of `dtype`, or as the bits of a float."""
    scalar = op.attributes["scalar"]
    if not isinstance(scalar, Scalar):
        return int(element(scalar, DTYPES[dtype]).view(DTYPES[_bits_type(dtype)]))
    if dtype in FLOATS:
        raise NeedsHost("the machine cannot make a float of a run-time scalar")
    return scalar


def _second(e: Emitter, op: Op, operands: Operands) -> Value | int:
    if "b" in operands:
        return operands["b"]
    a = operands["a"]
    if isinstance(scalar := _scalar(op, a.dtype), int):
        return scalar
    return e.reshape(integers.cast(e, e.as_tensor(scalar), a.dtype), (1,) * len(a.shape))


def _binary(name: str, e: Emitter, op: Op, operands: Operands) -> Value:
    return binary(e, name, operands["a"], _second(e, op, operands))


def _compare(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into xor, min and max")
    return integers.compare(e, op.attributes["mode"], operands["a"], _second(e, op, operands))


def _reinterpret(e: Emitter, x: Value, dtype: str) -> Value:
    return x if x.dtype == dtype else e.emit("bitcast", x.shape, dtype, {"x": x})


def _select(e: Emitter, op: Op, operands: Operands) -> Value:
    a, b = operands["a"], _second(e, op, operands)
    bits = _bits_type(a.dtype)
    e.note("lowering", "expansion into xor and mul")
    other = _reinterpret(e, b, bits) if isinstance(b, Value) else b
    return _reinterpret(e, integers.select(e, operands["p"], _reinterpret(e, a, bits), other), a.dtype)


def _magnitude(e: Emitter, op: Op, operands: Operands) -> Value:
    if operands["a"].dtype[0] == "i":
        e.note("lowering", "expansion into sub and max")
    return integers.magnitude(e, operands["a"])


def _invert(e: Emitter, op: Op, operands: Operands) -> Value:
    a = operands["a"]
    return e.elementwise("xor", a, 1 if op.result.type.dtype == "pred" else sum(limits(a.dtype)))


def _multiply_add(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into mul and add")
    return e.elementwise("add", e.elementwise("mul", operands["a"], operands["b"]), operands["x"])


def _convert(e: Emitter, op: Op, operands: Operands) -> Value:
    x, dtype = operands["a"], machine_type(op.result.type.dtype)
    if x.dtype == dtype:
        return x
    if x.dtype in FLOATS or dtype in FLOATS:
        raise NeedsHost(_NO_FLOATS)
    (least, most), (low, high) = limits(x.dtype), limits(dtype)
    if op.attributes["sat"] and (least < low or most > high):
        e.note("lowering", "expansion into a clamp and a cast")
        x = e.elementwise("max", x, low) if least < low else x
        x = e.elementwise("min", x, high) if most > high else x
    return integers.cast(e, x, dtype)


def _fill(e: Emitter, op: Op, operands: Operands) -> Value:
    shape, dtype = op.result.type.shape, machine_type(op.result.type.dtype)
    fill = _scalar(op, dtype)
    if item_bytes(dtype) <= 4:
        return e.full(shape, dtype, fill)
    if isinstance(fill, Scalar):
        raise NeedsHost("the machine has no 64-bit arithmetic")
    return e.read(e.constant(np.array([fill], DTYPES[dtype])), shape, 0, (0,) * len(shape))


_ON_INTEGERS: dict[str, Rule] = {
    **{
        name + form: partial(_binary, name) for name in (*_INSTRUCTIONS, "TDIV", "TREM") for form in ("", "S")
    },
    **dict.fromkeys(("TCMP", "TCMPS"), _compare),
    "TABS": _magnitude,
    "TNOT": _invert,
    "TNEG": lambda e, op, operands: integers.negate(e, operands["a"]),
    "TRELU": lambda e, op, operands: e.elementwise("max", operands["a"], 0),
    "TFMA": _multiply_add,
}
RULES: dict[str, Rule] = {
    **{name: on_integers(rule) for name, rule in _ON_INTEGERS.items()},
    **dict.fromkeys(_FLOAT_ONLY, needs_floats),
    **dict.fromkeys(("TSEL", "TSELS"), _select),
    "TCVT": _convert,
    "TEXPANDS": _fill,
}
