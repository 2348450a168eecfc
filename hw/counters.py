"""The performance counters."""

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.parts.logic import pick
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine

COUNTER_BITS = 32

#: These keep their greatest amount; all others add up their amounts.
PEAKS = frozenset({"queue_peak"})


def check_sources(machine: Machine, activity: data.StructLayout) -> None:
    if unknown := [name for name in machine.counters if name not in activity.members]:
        raise InputError(
            f"the RTL has no source for the counter {', '.join(unknown)}; "
            f"it can count {', '.join(activity.members)}"
        )


class Counters(wiring.Component):
    """The specification's counters, each fed by the member of `activity` that has its name.

    An amount shows 2 cycles after the cycle in which `enable` admits it. `value` is that at `index`.
    """

    def __init__(self, machine: Machine, activity: data.StructLayout) -> None:
        self._names = list(machine.counters)
        super().__init__(
            {
                "activity": In(activity),
                "enable": In(1),
                "clear": In(1),
                "index": In(range(len(self._names))),
                "value": Out(COUNTER_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The sources lie all over the chip, so their wires get a cycle to themselves.
        amounts, enabled = Signal.like(self.activity), Signal()
        m.d.sync += [amounts.eq(self.activity), enabled.eq(self.enable & ~self.clear)]

        counters = []
        for name in self._names:
            amount = amounts[name]
            if not len(amount):
                counters.append(Const(0))
                continue
            counter = Signal(len(amount) if name in PEAKS else COUNTER_BITS, name=name)
            with m.If(self.clear):
                m.d.sync += counter.eq(0)
            with m.Elif(enabled):
                m.d.sync += counter.eq(
                    Mux(amount > counter, amount, counter) if name in PEAKS else counter + amount
                )
            counters.append(counter)
        m.d.comb += self.value.eq(pick(counters, self.index))
        return m
