"""The counting events through which a core's units meet, and through which cores do."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.parts.logic import any_of
from tilewright.isa.machine import Machine


def event_port(units: int) -> wiring.Signature:
    """One unit's tokens. Bit i is about unit i: a token for it, one taken from it, one that it has sent."""
    return wiring.Signature({"give": Out(units), "take": Out(units), "available": In(units)})


class Events(wiring.Component):
    """A counter for each ordered pair of units. A token is available in the cycle after it is given."""

    def __init__(self, machine: Machine, units: int) -> None:
        self._bits = machine.limits.event_bits
        super().__init__({"units": In(event_port(units)).array(units), "overflow": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        overflows = []
        for p, producer in enumerate(self.units):
            for c, consumer in enumerate(self.units):
                tokens = Signal(self._bits + 1, name=f"tokens_{p}_to_{c}")
                give, take = producer.give[c], consumer.take[p]
                # `take` comes late in the cycle, so it only enables what `give` has prepared.
                with m.If(give != take):
                    m.d.sync += [
                        tokens.eq(tokens + Mux(give, 1, -1)),
                        consumer.available[p].eq(give | (tokens != 1)),
                    ]
                overflows.append(tokens[-1])
        m.d.comb += self.overflow.eq(any_of(overflows))
        return m
