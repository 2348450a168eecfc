"""The load unit."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from tilewright.hw import bus
from tilewright.hw.dma.beats import BeatWalker
from tilewright.hw.dma.bursts import BurstSplitter
from tilewright.hw.dma.rows import RowWalker
from tilewright.hw.dma.unpack import Unpacker
from tilewright.hw.parts.commands import is_one_of
from tilewright.hw.parts.fifo import Fifo
from tilewright.hw.parts.logic import named, registered
from tilewright.hw.ports import unit_members, with_action, write_port
from tilewright.isa.machine import Machine
from tilewright.isa.pipeline import BURST_BEATS, LOAD_BURSTS_IN_FLIGHT, MAX_STARTED, UNPACK_JOBS


class LoadUnit(wiring.Component):
    """Copies external memory to the scratchpad, a bus word a cycle across rows and instructions.

    The first request comes 2 cycles after the command, and each word is written 1 cycle after it arrives.
    A word with a bus error is not written: the unit stops there and raises `error`. Its write port must
    have the highest priority, as it does not wait for `ready`. The words of a compressed stream go through
    the `Unpacker`, and hold up all that follow. `bytes` marks those of the word that came a cycle ago.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        super().__init__(
            unit_members(machine, "load")
            | {
                "bus": Out(bus.read_channel(machine.arch)),
                "write": Out(write_port(machine.arch)),
                "error": Out(1),
                "bad_stream": Out(1),
                "bytes": Out(machine.arch.bus_bytes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arch, request, arriving = self._machine.arch, self.bus.request, self.bus.beat
        m.submodules.rows = rows = RowWalker(self._machine, "load")
        m.submodules.splitter = splitter = BurstSplitter(arch)
        bursts = min(arch.reads_in_flight, LOAD_BURSTS_IN_FLIGHT)
        m.submodules.beats = beats = BeatWalker(arch, depth=bursts, in_ram=True)
        wiring.connect(m, wiring.flipped(self.command), rows.command)
        wiring.connect(m, rows.row, splitter.row)

        # The beats that would be left after a full burst.
        most_spare = arch.reads_in_flight - BURST_BEATS
        spare = Signal(range(-BURST_BEATS, most_spare + 1), init=most_spare)
        # Every burst has a beat, so `beats` can fill only if it holds fewer bursts than that.
        has_room = ~spare[-1] & (beats.burst.ready if bursts < arch.reads_in_flight else 1)
        asks, takes = request.valid & request.ready, arriving.valid & arriving.ready
        m.d.comb += [
            request.valid.eq(splitter.burst.valid & has_room),
            request.payload.eq(splitter.burst.p.request),
            splitter.burst.ready.eq(request.ready & has_room),
            beats.burst.valid.eq(asks),
            beats.burst.payload.eq(splitter.burst.p.placement),
        ]
        m.d.sync += spare.eq(Mux(asks, spare + takes - 1 - request.p.length, spare + takes))

        last, is_good = Signal(), named(m, takes & ~arriving.p.error, "is_good")
        m.d.comb += [
            arriving.ready.eq(beats.beat.valid & ~self.error),
            beats.beat.ready.eq(takes),
            self.retire.eq(self.write.valid & last),
            self.bytes.eq(Mux(self.write.valid, self.write.p.mask, 0)),
        ]
        m.d.sync += self.write.valid.eq(is_good)
        with m.If(takes):
            m.d.sync += [
                self.error.eq(arriving.p.error),
                self.write.p.address.eq(beats.beat.p.sram),
                self.write.p.mask.eq(beats.beat.p.strobe),
                # Copies in the masked bytes save the scratchpad a part of its rotation.
                self.write.p.data.eq(arriving.p.data.replicate(arch.line_bytes // arch.bus_bytes)),
                last.eq(beats.beat.p.last),
            ]
        if specs := with_action(self._machine, "unpack"):
            self._unpack(m, is_one_of(self.command.payload, specs), rows, beats, last=last, is_good=is_good)
        return m

    def _unpack(
        self, m: Module, is_packed: Value, rows: RowWalker, beats: BeatWalker, *, last: Signal, is_good: Value
    ) -> None:
        """Overrides what is done for plain words."""
        command, arriving, beat = self.command, self.bus.beat, beats.beat
        m.submodules.unpacker = unpacker = Unpacker(self._machine)
        m.submodules.jobs = jobs = Fifo(unpacker.job.payload.shape(), UNPACK_JOBS)
        m.submodules.kinds = kinds = Fifo(1, MAX_STARTED["load"])
        wiring.connect(m, jobs.o, unpacker.job)
        starts, packed = command.valid & command.ready, kinds.o.payload
        m.d.comb += [
            command.ready.eq(rows.command.ready & jobs.i.ready),
            rows.command.valid.eq(command.valid & jobs.i.ready),
            *(rows.command.p[count].eq(Mux(is_packed, 1, command.p[count])) for count in ("n1", "n2")),
            jobs.i.valid.eq(starts & is_packed),
            *(jobs.i.p[name].eq(command.p[name]) for name, _ in jobs.i.payload.shape()),
            kinds.i.valid.eq(starts),
            kinds.i.payload.eq(is_packed),
            kinds.o.ready.eq(is_good & beat.p.last),
            arriving.ready.eq(beat.valid & ~self.error & Mux(packed, unpacker.word.ready, ~unpacker.busy)),
            unpacker.word.valid.eq(is_good & packed),
            unpacker.word.p.data.eq(arriving.p.data),
            unpacker.word.p.strobe.eq(beat.p.strobe),
            unpacker.word.p.last.eq(beat.p.last),
            self.retire.eq(self.write.valid & last | unpacker.job.ready),
            self.bad_stream.eq(unpacker.failed),
            self.bytes.eq(registered(m, Mux(is_good, beat.p.strobe, 0), "bytes")),
        ]
        m.d.sync += self.write.valid.eq(is_good & ~packed | unpacker.write.valid)
        with m.If(unpacker.write.valid):
            m.d.sync += [self.write.payload.eq(unpacker.write.payload), last.eq(0)]
