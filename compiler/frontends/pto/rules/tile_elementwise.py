"""Tile operations that work element by element, on the vector unit."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library import integers
from tilewright.compiler.library.blockwise import blockwise
from tilewright.compiler.library.emitter import Emitter, NeedsHost, machine_type
from tilewright.compiler.library.exact import bits
from tilewright.compiler.library.exact.multiply_add import multiply_add
from tilewright.compiler.library.exact.remainder import remainder
from tilewright.compiler.library.exact.rounding import convert
from tilewright.compiler.library.quantized.scaling import limits
from tilewright.golden.pto.tile_numbers import element
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.pto.ir import FLOATS, Op, Value
from tilewright.isa.pto.scalars import Number, Scalar

_INSTRUCTIONS = ("TADD", "TSUB", "TMUL", "TAND", "TOR", "TXOR", "TSHL", "TSHR", "TMAX", "TMIN")
_FUNCTIONS = {"TEXP": "fexp", "TLOG": "flog", "TRECIP": "frecip", "TSQRT": "fsqrt", "TRSQRT": "frsqrt"}


def arithmetic(rule: Rule) -> Rule:
    """`rule`, unless an operand is a float and the machine has none."""

    def guarded(e: Emitter, op: Op, operands: Operands) -> Value | Sequence[Value]:
        if any(value.dtype in FLOATS for value in operands.values()):
            e.need_floats()
        return rule(e, op, operands)

    return guarded


def binary(e: Emitter, name: str, a: Value, b: Value | float) -> Value:
    """The two-operand operation `name`, on numbers of one type that broadcast."""
    if a.dtype in FLOATS:
        return _float_binary(e, name, a, b)
    if name in _INSTRUCTIONS:
        return e.elementwise(name[1:].lower(), a, b)
    divisor = b if isinstance(b, Value) else integers.constant_like(e, a, int(b))
    e.check_none(integers.compare(e, "eq", divisor, 0), "divides by zero")
    how = "a multiplication or a shift" if integers.only_value(e, divisor) else "long division"
    e.note("lowering", f"expansion into {how}")
    return integers.divide(e, a, divisor, floor=name == "TREM")[name == "TREM"]


def _float_binary(e: Emitter, name: str, a: Value, b: Value | float) -> Value:
    if name != "TREM":
        return e.elementwise(f"f{name[1:].lower()}", a, b)
    e.note("lowering", "expansion into long division")
    divisor = b if isinstance(b, Value) else e.constant(np.full((1,) * len(a.shape), b, np.float32))
    return blockwise(e, partial(remainder, e), a.dtype, a, divisor)


def _bits_type(dtype: str) -> str:
    return f"u{8 * item_bytes(dtype)}" if dtype in FLOATS else dtype


def _run_time_element(e: Emitter, scalar: Scalar, dtype: str) -> Value:
    if dtype not in FLOATS:
        return integers.cast(e, e.as_tensor(scalar), dtype)
    e.need_floats()
    return convert(e, e.as_tensor(scalar), dtype)


def element_bits(e: Emitter, number: Number | float, dtype: str) -> Number:
    """A scalar as an element of `dtype`, or as the bits of a float."""
    if not isinstance(number, Scalar):
        return int(element(number, DTYPES[dtype]).view(DTYPES[_bits_type(dtype)]))
    return e.as_scalar(bits.as_bits(e, _run_time_element(e, number, dtype))) if dtype in FLOATS else number


def _second(e: Emitter, op: Op, operands: Operands) -> Value | float:
    if "b" in operands:
        return operands["b"]
    a, scalar = operands["a"], op.attributes["scalar"]
    if isinstance(scalar, Scalar):
        return e.reshape(_run_time_element(e, scalar, a.dtype), (1,) * len(a.shape))
    return (float if a.dtype in FLOATS else int)(element(scalar, DTYPES[a.dtype]))


def _binary(name: str, e: Emitter, op: Op, operands: Operands) -> Value:
    return binary(e, name, operands["a"], _second(e, op, operands))


def _compare(e: Emitter, op: Op, operands: Operands) -> Value:
    a, b, mode = operands["a"], _second(e, op, operands), op.attributes["mode"]
    if a.dtype in FLOATS:
        return bits.holds(e, mode, a, b, "u8")
    e.note("lowering", "expansion into xor, min and max")
    return integers.compare(e, mode, a, b if isinstance(b, Value) else int(b))


def _reinterpret(e: Emitter, x: Value, dtype: str) -> Value:
    if x.dtype == dtype:
        return x
    if e.machine.arch.floats:
        return e.elementwise("reinterpret", x, dtype=dtype)
    return e.emit("bitcast", x.shape, dtype, {"x": x})


def _select(e: Emitter, op: Op, operands: Operands) -> Value:
    a, b = operands["a"], _second(e, op, operands)
    plain = _bits_type(a.dtype)
    e.note("lowering", "expansion into xor and mul")
    other = _reinterpret(e, b, plain) if isinstance(b, Value) else element_bits(e, b, a.dtype)
    assert not isinstance(other, Scalar)
    return _reinterpret(e, integers.select(e, operands["p"], _reinterpret(e, a, plain), other), a.dtype)


def _change_sign(e: Emitter, op: Op, operands: Operands) -> Value:
    a, negates = operands["a"], op.name == "TNEG"
    if a.dtype in FLOATS:
        e.note("lowering", "expansion into a change of the sign bit")
        return bits.change_sign(e, a, negate=negates)
    if a.dtype[0] == "i" and not negates:
        e.note("lowering", "expansion into sub and max")
    return integers.negate(e, a) if negates else integers.magnitude(e, a)


def _rectify(e: Emitter, op: Op, operands: Operands) -> Value:
    a = operands["a"]
    return e.elementwise("fcvt", a, low=0.0) if a.dtype in FLOATS else e.elementwise("max", a, 0)


def _invert(e: Emitter, op: Op, operands: Operands) -> Value:
    a = operands["a"]
    return e.elementwise("xor", a, 1 if op.result.type.dtype == "pred" else sum(limits(a.dtype)))


def _multiply_add(e: Emitter, op: Op, operands: Operands) -> Value:
    if operands["a"].dtype in FLOATS:
        e.note("lowering", "expansion into sums that keep their errors, so that it rounds once")
        return blockwise(
            e, partial(multiply_add, e), operands["a"].dtype, *(operands[role] for role in "abx")
        )
    e.note("lowering", "expansion into mul and add")
    return e.elementwise("add", e.elementwise("mul", operands["a"], operands["b"]), operands["x"])


def _convert(e: Emitter, op: Op, operands: Operands) -> Value:
    x, dtype = operands["a"], machine_type(op.result.type.dtype)
    if x.dtype == dtype:
        return x
    if x.dtype in FLOATS or dtype in FLOATS:
        e.need_floats()
        return convert(e, x, dtype, op.attributes["rmode"], saturate=op.attributes["sat"])
    (least, most), (low, high) = limits(x.dtype), limits(dtype)
    if op.attributes["sat"] and (least < low or most > high):
        e.note("lowering", "expansion into a clamp and a cast")
        x = e.elementwise("max", x, low) if least < low else x
        x = e.elementwise("min", x, high) if most > high else x
    return integers.cast(e, x, dtype)


def _fill(e: Emitter, op: Op, operands: Operands) -> Value:
    shape, dtype = op.result.type.shape, machine_type(op.result.type.dtype)
    fill = element_bits(e, op.attributes["scalar"], dtype)
    if item_bytes(dtype) <= 4:
        return e.full(shape, dtype, fill)
    if isinstance(fill, Scalar):
        raise NeedsHost("the machine has no 64-bit arithmetic")
    return e.read(e.constant(np.array([fill], DTYPES[dtype])), shape, 0, (0,) * len(shape))


_ARITHMETIC: dict[str, Rule] = {
    **{
        name + form: partial(_binary, name) for name in (*_INSTRUCTIONS, "TDIV", "TREM") for form in ("", "S")
    },
    **dict.fromkeys(("TCMP", "TCMPS"), _compare),
    **dict.fromkeys(("TABS", "TNEG"), _change_sign),
    **dict.fromkeys(_FUNCTIONS, lambda e, op, operands: e.elementwise(_FUNCTIONS[op.name], operands["a"])),
    "TNOT": _invert,
    "TRELU": _rectify,
    "TFMA": _multiply_add,
}
RULES: dict[str, Rule] = {
    **{name: arithmetic(rule) for name, rule in _ARITHMETIC.items()},
    **dict.fromkeys(("TSEL", "TSELS"), _select),
    "TCVT": _convert,
    "TEXPANDS": _fill,
}
