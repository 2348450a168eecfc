"""The store unit."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from tilewright.hw import bus
from tilewright.hw.dma.beats import BeatWalker
from tilewright.hw.dma.bursts import BurstSplitter
from tilewright.hw.dma.rows import RowWalker
from tilewright.hw.ports import read_port, unit_members
from tilewright.hw.reader import Reader
from tilewright.isa.machine import Machine
from tilewright.isa.pipeline import STORE_BURSTS_AWAITING_DATA, STORE_BURSTS_AWAITING_RESPONSE


class StoreUnit(wiring.Component):
    """Copies the scratchpad to external memory, one instruction at a time and a bus word a cycle.

    The first request comes 2 cycles after the command, and its first scratchpad read is asked for 2
    cycles later. It retires with the last write response; after a bus error it raises `error` instead.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        super().__init__(
            unit_members(machine, "store")
            | {
                "bus": Out(bus.write_channel(machine.arch)),
                "read": Out(read_port(machine.arch)),
                "error": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arch, request = self._machine.arch, self.bus.request
        m.submodules.rows = rows = RowWalker(self._machine, "store")
        m.submodules.splitter = splitter = BurstSplitter(arch)
        m.submodules.beats = beats = BeatWalker(arch, depth=STORE_BURSTS_AWAITING_DATA)
        m.submodules.reader = reader = Reader(arch, arch.bus_bytes)
        wiring.connect(m, rows.row, splitter.row)
        wiring.connect(m, reader.port, wiring.flipped(self.read))

        busy, all_asked = Signal(), Signal()
        awaited = Signal(range(STORE_BURSTS_AWAITING_RESPONSE + 1))
        has_room = beats.burst.ready & (awaited < STORE_BURSTS_AWAITING_RESPONSE)
        asks = request.valid & request.ready
        m.d.comb += [
            self.command.ready.eq(~busy),
            rows.command.valid.eq(self.command.valid & ~busy),
            rows.command.payload.eq(self.command.payload),
            request.valid.eq(splitter.burst.valid & has_room),
            request.payload.eq(splitter.burst.p.request),
            splitter.burst.ready.eq(request.ready & has_room),
            beats.burst.valid.eq(asks),
            beats.burst.payload.eq(splitter.burst.p.placement),
            reader.request.valid.eq(beats.beat.valid),
            reader.request.p.address.eq(beats.beat.p.sram),
            reader.request.p.tag.eq(beats.beat.p.strobe),
            beats.beat.ready.eq(reader.request.ready),
            self.bus.beat.valid.eq(reader.response.valid),
            self.bus.beat.p.data.eq(reader.response.p.data),
            self.bus.beat.p.strobe.eq(reader.response.p.tag),
            reader.response.ready.eq(self.bus.beat.ready),
            self.retire.eq(all_asked & (awaited == 1) & self.bus.response & ~self.bus.error & ~self.error),
        ]
        with m.If(asks != self.bus.response):
            m.d.sync += awaited.eq(awaited + Mux(asks, 1, -1))
        with m.If(self.bus.error):
            m.d.sync += self.error.eq(1)
        with m.If(self.retire):
            m.d.sync += [busy.eq(0), all_asked.eq(0)]
        with m.Elif(self.command.valid):
            m.d.sync += busy.eq(1)
        with m.If(asks & splitter.burst.p.placement.last):
            m.d.sync += all_asked.eq(1)
        return m
