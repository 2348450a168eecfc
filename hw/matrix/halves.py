"""16-bit floats as the array multiplies them. They are normalised once, at its edge."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data

from tilewright.hw.floats.circuit import Circuit
from tilewright.hw.floats.formats import BF16, EXPONENT, F16, Number, normalised, split
from tilewright.hw.parts.logic import shifted_up
from tilewright.isa.machine import Architecture

HALF = data.StructLayout(
    {"sign": 1, "exponent": EXPONENT, "significand": F16.fraction_bits + 1, "infinite": 1, "nan": 1}
)


def weights_in_half(arch: Architecture) -> int:
    return -(-arch.cols // 2)


def to_half(m: Module, bits: Value, is_bf16: Value, name: str) -> data.View:
    c = Circuit(m, name)
    f16, bf16 = vars(split(c, bits, F16)), dict(vars(split(c, bits, BF16)))
    bf16["significand"] = shifted_up(bf16["significand"], F16.fraction_bits - BF16.fraction_bits)
    number = Number(**{part: c.wire(Mux(is_bf16, bf16[part], f16[part]), part) for part in f16})
    return HALF(Cat(vars(normalised(c, number)).values()))


def as_number(half: data.View) -> Number:
    return Number(**{part: half[part] for part in HALF.members})
