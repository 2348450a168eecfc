"""The event counters."""

from dataclasses import replace

from amaranth import Value

from tilewright.hw.events import Events
from tilewright.hw.parts.logic import any_of
from tilewright.isa.machine import Machine
from tilewright.verification.formal.harness import Harness, implies


def events(h: Harness, machine: Machine) -> None:
    _counters(h, "units", machine, len(machine.units))
    if machine.arch.cores > 1:
        _counters(h, "cores", machine, machine.arch.cores)
    # A real counter overflows too late for a trace, so narrow ones stand beside them.
    narrow = replace(machine, limits=replace(machine.limits, event_bits=2))
    h.cover("a counter of 2 bits overflows", _counters(h, "narrow", narrow, 2))
    h.reach = 7


def _counters(h: Harness, name: str, machine: Machine, units: int) -> Value:
    """Returns `overflow`."""
    counters, bits = Events(machine, units), machine.limits.event_bits
    probe, ended = h.mount(name, counters), h.flag(f"{name}_ended", counters.overflow)
    too_many = []
    for p, producer in enumerate(counters.units):
        for c, consumer in enumerate(counters.units):
            give, take, available = producer.give[c], consumer.take[p], consumer.available[p]
            count = h.count(f"{name}_{p}_to_{c}", bits + 1, give, take)
            too_many.append(count >= 1 << bits)
            h.assume("a token is taken only if it is available", implies(take, available))
            h.rule(
                "until an overflow, a token is available just when more were given than taken",
                ended | (available == count.any()),
            )
            h.rule(
                "until an overflow, a counter is the tokens given less those taken",
                ended | (probe.signal(f"tokens_{p}_to_{c}") == count),
            )
            if (p, c) == (0, units - 1):
                h.cover("a token is given and one taken at once", give & take)
                h.cover("the last token is taken", h.past(available) & ~available)
    h.rule(
        "`overflow` rises just when a count reaches 2 ** `event_bits`",
        ended | (counters.overflow == any_of(too_many)),
    )
    return counters.overflow
