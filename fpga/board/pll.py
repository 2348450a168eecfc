"""The ECP5's clock multiplier."""

from dataclasses import dataclass
from math import ceil, floor

from amaranth import Const, Instance, Signal, Value

# From "sysCLOCK PLL Timing" in the family's data sheet.
PHASE_DETECTOR_MHZ = (10.0, 400.0)
_OSCILLATOR_MHZ = (400.0, 800.0)
_DIVIDERS = range(1, 129)
#: Lets 33.33 stand for 100/3.
_ROUNDING_MHZ = 0.005


@dataclass(frozen=True)
class Pll:
    """The primary output only closes the loop, and the secondary one is the clock.

    A clock that was its own feedback would have to be a multiple of the phase detector's frequency.
    """

    input_mhz: float
    input_divider: int
    feedback_divider: int
    output_divider: int

    @classmethod
    def nearest(cls, input_mhz: float, wanted_mhz: float) -> "Pll | None":
        """The settings for the fastest clock that is no faster than wanted.

        Of equal ones, it takes the fastest phase detector, then the oscillator nearest to mid-range.
        """
        (lowest, highest), (slowest, fastest) = PHASE_DETECTOR_MHZ, _OSCILLATOR_MHZ
        legal = (
            cls(input_mhz, divider, feedback, output)
            for divider in _DIVIDERS
            if lowest <= (step := input_mhz / divider) <= highest
            for feedback in range(ceil(slowest / step), floor(fastest / step) + 1)
            for output in _DIVIDERS
            if step * feedback / output <= wanted_mhz + _ROUNDING_MHZ
        )

        def rank(pll: Pll) -> tuple[float, int, float]:
            off_centre = abs(pll.oscillator_mhz - (slowest + fastest) / 2)
            return round(abs(pll.mhz - wanted_mhz), 6), pll.input_divider, off_centre

        return min(legal, key=rank, default=None)

    @property
    def oscillator_mhz(self) -> float:
        return self.input_mhz * self.feedback_divider / self.input_divider

    @property
    def mhz(self) -> float:
        return self.input_mhz * self.feedback_divider / (self.input_divider * self.output_divider)

    def instance(self, source: Value, clock: Value, locked: Value) -> Instance:
        unused = ("RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP", "ENCLKOS")
        feedback = Signal()
        return Instance(
            "EHXPLLL",
            *(("i", name, Const(0)) for name in unused),
            *(("i", name, Const(1)) for name in ("PHASEDIR", "PHASESTEP", "PHASELOADREG")),
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=self.input_divider,
            p_CLKFB_DIV=1,
            p_CLKOP_DIV=self.feedback_divider,
            p_CLKOP_CPHASE=self.feedback_divider - 1,
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOS_DIV=self.output_divider,
            p_CLKOS_CPHASE=self.output_divider - 1,
            p_CLKOS_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=source,
            i_CLKFB=feedback,
            o_CLKOP=feedback,
            o_CLKOS=clock,
            o_LOCK=locked,
        )
