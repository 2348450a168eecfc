"""Conversions to and from f32. None has a stage."""

from amaranth import Cat, Const, Mux, Value

from tilewright.hw.floats.circuit import Circuit
from tilewright.hw.floats.formats import BF16, F16, F32, Number, normalised, pack, rounds_up, split
from tilewright.hw.parts.logic import shifted_up
from tilewright.isa.spec.hardware_contract import FLOAT_CODES

#: The exponent at which the last bit of an f32 is worth 1.
_WHOLE = F32.bias + F32.fraction_bits


def widen(c: Circuit, bits: Value, code: Value) -> Value:
    half = normalised(c, split(c, bits, F16))
    field = Mux(half.infinite, 0xFF, Mux(half.is_zero, 0, half.exponent[:8]))
    from_f16 = Cat(shifted_up(half.significand[:-1], F32.fraction_bits - F16.fraction_bits), field, half.sign)
    wide = c.wire(_by_type(code, f16=from_f16, bf16=shifted_up(bits[:16], 16), f32=bits), "widened")
    return Mux(wide[:31] > F32.infinity, F32.nan, wide)


def narrow(c: Circuit, bits: Value, code: Value, mode: Value) -> Value:
    number = split(c, bits)
    f16, bf16 = (pack(c, number, kind, mode) for kind in (F16, BF16))
    return _by_type(code, f16=f16, bf16=bf16, f32=Mux(number.nan, F32.nan, bits))


def from_integer(c: Circuit, value: Value, mode: Value) -> Value:
    size = c.wire(abs(value), "size")
    number = Number(value[-1], Const(F32.bias + len(size) - 1), size, Const(0), Const(0))
    return pack(c, normalised(c, number), F32, mode)


def to_whole(c: Circuit, bits: Value, mode: Value) -> Value:
    x = split(c, bits)
    excess = c.wire(x.exponent - _WHOLE, "excess")
    lowered = c.shift_right(shifted_up(x.significand, 2), c.wire(-excess, "shortfall", 8))
    rounded = lowered[2:] + rounds_up(x.sign, lowered, mode)
    raised = Cat(Mux(excess < 32, x.significand << excess[:5], 0)[:32], x.exponent >= F32.bias + 32)
    size = c.wire(Mux(x.nan, 0, Mux(excess < 0, rounded, raised)), "size")
    return Mux(x.sign, -size, size)


def _by_type(code: Value, *, f16: Value, bf16: Value, f32: Value) -> Value:
    return Mux(code == FLOAT_CODES["f16"], f16, Mux(code == FLOAT_CODES["bf16"], bf16, f32))
