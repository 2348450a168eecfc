"""The pipelined multiplier and rounding shifter behind `mul` and `scale`."""

from collections.abc import Mapping

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.parts.logic import named, registered
from tilewright.isa.expression import SCALER_BITS

#: Factors are cut here, so that each partial product fits one 18 x 18 signed multiplier.
_LOW_BITS = 17
#: `double` rounds once at this bit and again at the shift.
_FIRST_ROUNDING = 31


class Scaler(wiring.Component):
    """Gives the low 64 bits of `x * multiplier`, and that product shifted right and rounded.

    The latencies are `pipeline.SCALER_LATENCY`, in cycles with `enable`; one item a cycle.
    """

    enable: In(1)
    x: In(signed(SCALER_BITS))
    multiplier: In(signed(SCALER_BITS))
    shift: In(6)
    rounding: In(2)
    product: Out(signed(64))
    scaled: Out(signed(64))

    def __init__(self, roundings: Mapping[str, int]) -> None:
        self._roundings = roundings
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()

        def stage(value: Value, name: str, shape: ShapeLike | None = None) -> Signal:
            return registered(m, value, name, shape, enable=self.enable)

        x, y = stage(self.x, "x_1"), stage(self.multiplier, "multiplier_1")
        shift, rounding = stage(self.shift, "shift_1"), stage(self.rounding, "rounding_1")

        x_low, x_high = x[:_LOW_BITS], x[_LOW_BITS:].as_signed()
        y_low, y_high = y[:_LOW_BITS], y[_LOW_BITS:].as_signed()
        lows, highs = stage(x_low * y_low, "lows"), stage(x_high * y_high, "highs")
        middles = stage(x_low * y_high, "low_high") + stage(x_high * y_low, "high_low")
        shift, rounding = stage(shift, "shift_2"), stage(rounding, "rounding_2")

        upper = Cat(lows[_LOW_BITS:], highs) + middles
        product = stage(Cat(lows[:_LOW_BITS], upper), "product_3", signed(64))
        dropped = stage(Mux(self._is(rounding, "floor"), 0, Const(2**63 - 1) >> ~shift), "dropped")
        away = stage(self._is(rounding, "away"), "away")
        twice = stage(self._is(rounding, "double") & (shift > _FIRST_ROUNDING), "twice")
        shift = stage(shift, "shift_3")

        addend = named(m, _rounding_addend(dropped, product[-1], away=away, twice=twice), "addend")
        rounded = stage(product + addend, "rounded", signed(64))
        shift = stage(shift, "shift_4")

        m.d.comb += [self.product.eq(product), self.scaled.eq(stage(rounded >> shift, "scaled_5"))]
        return m

    def _is(self, rounding: Value, name: str) -> Value:
        return rounding == self._roundings[name] if name in self._roundings else Const(0)


def _rounding_addend(dropped: Value, negative: Value, *, away: Value, twice: Value) -> Value:
    """What to add before a flooring shift that drops the bits set in `dropped`.

    Ties go up with half a unit, and down with one less. Rounding twice comes to half a unit plus half of
    the first rounding's unit, or minus it for a negative product.
    """
    under_half = dropped >> 1
    half = dropped & ~under_half
    first_half = 1 << _FIRST_ROUNDING - 1
    for_negative = Mux(away, under_half, Mux(twice, under_half & Const(-first_half, len(dropped)), half))
    return Mux(negative, for_negative, half | Mux(twice, first_half, 0))
