"""The ECP5's clock multiplier."""

from dataclasses import dataclass

from amaranth import Const, Instance, Value

_COMPARISON_MHZ = (3.125, 400.0)
_OSCILLATOR_MHZ = (400.0, 800.0)
_INPUT_DIVIDERS, _FEEDBACK_DIVIDERS, _OUTPUT_DIVIDERS = range(1, 129), range(1, 81), range(1, 129)


@dataclass(frozen=True)
class Pll:
    input_mhz: float
    input_divider: int
    feedback_divider: int

    @classmethod
    def nearest(cls, input_mhz: float, wanted_mhz: float) -> "Pll | None":
        """The settings for the fastest clock that is no faster than wanted."""
        lowest, highest = _COMPARISON_MHZ
        legal = (
            cls(input_mhz, divider, feedback)
            for divider in _INPUT_DIVIDERS
            for feedback in _FEEDBACK_DIVIDERS
            if lowest <= input_mhz / divider <= highest
            and input_mhz * feedback / divider <= wanted_mhz + 0.005
        )
        return max(legal, key=lambda pll: round(pll.mhz, 6), default=None)

    @property
    def mhz(self) -> float:
        return self.input_mhz * self.feedback_divider / self.input_divider

    @property
    def output_divider(self) -> int:
        """Keeps the oscillator near the middle of its range."""
        return min(_OUTPUT_DIVIDERS, key=lambda divider: abs(divider * self.mhz - sum(_OSCILLATOR_MHZ) / 2))

    def instance(self, source: Value, clock: Value, locked: Value) -> Instance:
        unused = ("RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP")
        return Instance(
            "EHXPLLL",
            *(("i", name, Const(0)) for name in unused),
            *(("i", name, Const(1)) for name in ("PHASEDIR", "PHASESTEP", "PHASELOADREG")),
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=self.input_divider,
            p_CLKFB_DIV=self.feedback_divider,
            p_CLKOP_DIV=self.output_divider,
            p_CLKOP_CPHASE=self.output_divider // 2,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=source,
            i_CLKFB=clock,
            o_CLKOP=clock,
            o_LOCK=locked,
        )
