"""Takes floats apart, and rounds them back together."""

from dataclasses import dataclass, replace

from amaranth import Cat, Const, Mux, Value, signed

from tilewright.hw.floats.circuit import Circuit
from tilewright.hw.parts.logic import pick, shifted_up
from tilewright.isa.spec.hardware_contract import ENUMS

#: Holds the exponent of any product or quotient.
EXPONENT = signed(10)


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def infinity(self) -> int:
        return (1 << self.exponent_bits) - 1 << self.fraction_bits

    @property
    def nan(self) -> int:
        return self.infinity | 1 << self.fraction_bits - 1


F16, BF16, F32 = Format(5, 10), Format(8, 7), Format(8, 23)


@dataclass(frozen=True)
class Number:
    """`exponent` is that of the significand's top bit, with the bias of f32. `nan` goes before `infinite`."""

    sign: Value
    exponent: Value
    significand: Value
    infinite: Value
    nan: Value

    @property
    def is_zero(self) -> Value:
        """For a normalised number."""
        return ~self.significand[-1]

    def staged(self, c: Circuit) -> "Number":
        return Number(*c.stage(**vars(self)))


def split(c: Circuit, bits: Value, kind: Format = F32) -> Number:
    """A subnormal keeps its leading zeros."""
    fraction, field = bits[: kind.fraction_bits], bits[kind.fraction_bits :][: kind.exponent_bits]
    is_normal, is_special = c.wire(field.any(), "is_normal"), c.wire(field.all(), "is_special")
    return Number(
        bits[kind.fraction_bits + kind.exponent_bits],
        c.wire((field | ~is_normal) + (F32.bias - kind.bias), "exponent", 8),
        Cat(fraction, is_normal),
        is_special,
        is_special & fraction.any(),
    )


def normalised(c: Circuit, number: Number) -> Number:
    significand, distance = c.normalise(number.significand)
    return replace(
        number, significand=significand, exponent=c.wire(number.exponent - distance, "lowered", EXPONENT)
    )


def pack(c: Circuit, number: Number, kind: Format = F32, mode: Value | None = None) -> Value:
    """Rounds a normalised number, or a split one of a wider format. Without a `mode`, to the nearest even."""
    spare = len(number.significand) - kind.fraction_bits - 3
    significand = number.significand
    significand = (
        Cat(significand[: spare + 1].any(), significand[spare + 1 :])
        if spare > 0
        else shifted_up(significand, -spare)
    )
    significand = c.wire(significand, "significand")
    base = c.wire(number.exponent - (F32.bias - kind.bias + 1), "base", EXPONENT)
    significand = c.shift_right(significand, c.wire(Mux(base[-1], -base, 0), "underflow", EXPONENT.width - 1))
    return finish(c, replace(number, exponent=base[:-1], significand=significand), kind, mode)


def finish(c: Circuit, number: Number, kind: Format = F32, mode: Value | None = None) -> Value:
    """Here the exponent is the field less 1, and the significand has a half and a sticky bit below it."""
    kept = number.significand[2:]
    # The significand's top bit, and a carry out of it, add to the exponent.
    base = shifted_up(Mux(kept[-1], number.exponent, 0), kind.fraction_bits)
    total = c.wire(base + kept + rounds_up(number.sign, number.significand, mode), "rounded")
    stops = Const(0) if mode is None else _by_mode(mode, rtz=1, rto=1, rtm=~number.sign, rtp=number.sign)
    finite = Mux(total >= kind.infinity, Mux(stops, kind.infinity - 1, kind.infinity), total)
    magnitude = Mux(number.infinite, kind.infinity, finite)[: kind.exponent_bits + kind.fraction_bits]
    return c.wire(Mux(number.nan, kind.nan, Cat(magnitude, number.sign)), "packed")


def rounds_up(sign: Value, bits: Value, mode: Value | None) -> Value:
    """Whether a magnitude grows, given its sticky, half and last bits."""
    sticky, half, odd = bits[:3]
    nearest = half & (sticky | odd)
    if mode is None:
        return nearest
    inexact = half | sticky
    return _by_mode(
        mode,
        rne=nearest,
        rtm=inexact & sign,
        rtp=inexact & ~sign,
        rna=half,
        rto=inexact & ~odd,
        rhb=half & (sticky | ~sign),
    )


def _by_mode(mode: Value, **flags: Value | int) -> Value:
    return pick([Value.cast(flags.get(name, 0)) for name in ENUMS["rmode"]], mode)
