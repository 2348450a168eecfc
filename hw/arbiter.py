"""Shares one bus among the cores."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw import bus
from tilewright.hw.axi import MAX_OPEN_WRITES, MAX_OUTSTANDING
from tilewright.hw.parts.fifo import Fifo
from tilewright.hw.parts.logic import any_of, named, pick
from tilewright.isa.machine import Architecture
from tilewright.isa.pipeline import BURST_BEATS


class RoundRobin(wiring.Component):
    """`choice` is the first of `requests` after the last that was `served`, so none is passed twice."""

    def __init__(self, count: int) -> None:
        super().__init__({"requests": In(count), "served": In(1), "choice": Out(range(count))})

    def elaborate(self, platform: object) -> Module:
        m, count = Module(), len(self.requests)
        last = Signal(range(count), init=count - 1)
        later = named(m, self.requests & Cat(last < index for index in range(count)), "later")
        candidates = named(m, Mux(later.any(), later, self.requests), "candidates")
        for index in reversed(range(count)):
            with m.If(candidates[index]):
                m.d.comb += self.choice.eq(index)
        with m.If(self.served):
            m.d.sync += last.eq(self.choice)
        return m


class BusArbiter(wiring.Component):
    """Takes the cores' bursts in turn on each channel, and routes the answers by that order. Latency 0.

    `writer` is the core whose word is on the write channel. `contention` counts, in each direction, the cores
    that have a burst open while another's word moves.
    """

    def __init__(self, arch: Architecture) -> None:
        self._count = arch.cores
        self._burst = data.StructLayout({"core": range(arch.cores), "length": range(BURST_BEATS)})
        super().__init__(
            {
                "cores": In(bus.core_bus(arch)).array(arch.cores),
                "shared": Out(bus.core_bus(arch)),
                "writer": Out(range(arch.cores)),
                "contention": Out(range(2 * arch.cores + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        reads = [self._reads(m, "fetch"), self._reads(m, "load")]
        m.d.comb += self.contention.eq(self._waiting(m, reads) + self._waiting(m, [self._writes(m)]))
        return m

    def _reads(self, m: Module, name: str) -> tuple[Value, Value]:
        shared, channels = getattr(self.shared, name), [getattr(core, name) for core in self.cores]
        owner, _, activity = self._order(m, name, MAX_OUTSTANDING)
        m.d.comb += shared.beat.ready.eq(pick((channel.beat.ready for channel in channels), owner.p.core))
        for index, channel in enumerate(channels):
            m.d.comb += [
                channel.beat.valid.eq(shared.beat.valid & owner.valid & (owner.p.core == index)),
                channel.beat.payload.eq(shared.beat.payload),
            ]
        return activity

    def _writes(self, m: Module) -> tuple[Value, Value]:
        shared, channels = self.shared.store, [core.store for core in self.cores]
        owner, choice, activity = self._order(m, "store", MAX_OPEN_WRITES)
        # The port has no more bursts outstanding than this holds.
        m.submodules.unanswered = unanswered = Fifo(range(self._count), MAX_OUTSTANDING)
        m.d.comb += [
            self.writer.eq(owner.p.core),
            shared.beat.valid.eq(
                owner.valid & pick((channel.beat.valid for channel in channels), self.writer)
            ),
            shared.beat.payload.eq(
                pick((channel.beat.payload.as_value() for channel in channels), self.writer)
            ),
            unanswered.i.valid.eq(shared.request.valid & shared.request.ready),
            unanswered.i.payload.eq(choice),
            unanswered.o.ready.eq(shared.response),
        ]
        for index, channel in enumerate(channels):
            is_answered = unanswered.o.valid & (unanswered.o.payload == index)
            m.d.comb += [
                channel.beat.ready.eq(shared.beat.ready & owner.valid & (self.writer == index)),
                channel.response.eq(shared.response & is_answered),
                channel.error.eq(shared.error & is_answered),
            ]
        return activity

    def _order(
        self, m: Module, name: str, depth: int
    ) -> tuple[wiring.PureInterface, Value, tuple[Value, Value]]:
        """Passes requests on. Gives the oldest open burst, the core whose turn it is, and two masks of cores:
        those with a burst open, and the one whose word moves."""
        shared, requests = getattr(self.shared, name), [getattr(core, name).request for core in self.cores]
        m.submodules[f"{name}_turns"] = turns = RoundRobin(self._count)
        m.submodules[f"{name}_bursts"] = bursts = Fifo(self._burst, depth)
        owner, beat = bursts.o, Signal(range(BURST_BEATS), name=f"{name}_beat")
        moves = named(m, shared.beat.valid & shared.beat.ready & owner.valid, f"{name}_moves")
        m.d.comb += [
            turns.requests.eq(Cat(request.valid for request in requests)),
            turns.served.eq(shared.request.valid & shared.request.ready),
            shared.request.valid.eq(turns.requests.any() & bursts.i.ready),
            shared.request.payload.eq(
                pick((request.payload.as_value() for request in requests), turns.choice)
            ),
            bursts.i.valid.eq(turns.served),
            bursts.i.p.core.eq(turns.choice),
            bursts.i.p.length.eq(shared.request.p.length),
            owner.ready.eq(moves & (beat == owner.p.length)),
        ]
        with m.If(moves):
            m.d.sync += beat.eq(Mux(owner.ready, 0, beat + 1))
        counts = []
        for index, request in enumerate(requests):
            m.d.comb += request.ready.eq(turns.served & (turns.choice == index))
            counts.append(count := Signal(range(depth + 1), name=f"{name}_open{index}"))
            m.d.sync += count.eq(count + request.ready - (owner.ready & (owner.p.core == index)))
        moving = Cat(moves & (owner.p.core == index) for index in range(self._count))
        return owner, turns.choice, (Cat(count.any() for count in counts), moving)

    def _waiting(self, m: Module, channels: Sequence[tuple[Value, Value]]) -> Value:
        waiting, moving = (named(m, any_of(masks), "mask") for masks in zip(*channels, strict=True))
        return Mux(moving.any(), sum(waiting & ~moving), 0)
