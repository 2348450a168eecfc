"""The queue in front of each unit."""

from amaranth import Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.events import event_port
from tilewright.hw.parts.fifo import Fifo
from tilewright.hw.ports import command_layout
from tilewright.isa.machine import Machine
from tilewright.isa.pipeline import MAX_STARTED
from tilewright.isa.spec.hardware_contract import PEER_FIELDS

PC_BITS = 30


def queue_units(machine: Machine) -> list[str]:
    """The units that have a queue, in order."""
    return [name for name in machine.units if name != "sequencer"]


def peer_fields(machine: Machine, unit: str) -> list[str]:
    return [name for name, owner in PEER_FIELDS.items() if owner == unit and machine.arch.cores > 1]


def entry_layout(machine: Machine, unit: str) -> data.StructLayout:
    units = len(machine.units)
    return data.StructLayout(
        {"command": command_layout(machine, unit), "pc": PC_BITS, "wait": units, "signal": units, "sync": 1}
        | dict.fromkeys(peer_fields(machine, unit), machine.arch.cores)
    )


class Queue(wiring.Component):
    """Starts a unit's instructions in order as their tokens come, and gives tokens as they retire.

    An instruction can start 2 cycles after its dispatch, and 2 cycles after the retirement that it waits
    for. A `sync` starts and retires in one cycle, once the unit is idle.

    `waiting_pc` is the head's; `running_pc` is that of the oldest instruction in a `busy` unit. `settled`
    means that nothing here will change until another unit or the sequencer acts.
    """

    def __init__(self, machine: Machine, unit: str) -> None:
        self._machine, self._entry = machine, entry_layout(machine, unit)
        super().__init__(
            {
                "dispatch": In(stream.Signature(self._entry)),
                "events": Out(event_port(len(machine.units))),
                **({"peers": Out(event_port(machine.arch.cores))} if peer_fields(machine, unit) else {}),
                "command": Out(stream.Signature(command_layout(machine, unit))),
                "unit_retire": In(1),
                "retire": Out(1),
                "waiting_pc": Out(PC_BITS),
                "running_pc": Out(PC_BITS),
                "level": Out(range(machine.limits.queue_depth + 1)),
                "busy": Out(1),
                "event_stall": Out(1),
                "settled": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        record = data.StructLayout({"pc": PC_BITS, "signal": len(self._machine.units)})
        m.submodules.started = started = Fifo(record, MAX_STARTED)
        # Commands are wide: in block RAM they would stretch every unit along the chip's rows of it.
        m.submodules.waiting = waiting = Fifo(
            self._entry, self._machine.limits.queue_depth, output="register"
        )
        wiring.connect(m, wiring.flipped(self.dispatch), waiting.i)

        head = waiting.o.payload
        has_tokens = (head.wait & ~self.events.available) == 0
        if "from_cores" in self._entry.members:
            has_tokens &= (head.from_cores & ~self.peers.available) == 0
        may_start = waiting.o.valid & has_tokens
        syncs = may_start & head.sync & ~self.busy
        starts = self.command.valid & self.command.ready
        m.d.comb += [
            self.command.valid.eq(may_start & ~head.sync & started.i.ready),
            self.command.payload.eq(head.command),
            waiting.o.ready.eq(starts | syncs),
            self.events.take.eq(Mux(starts | syncs, head.wait, 0)),
            started.i.valid.eq(starts),
            started.i.p.pc.eq(head.pc),
            started.i.p.signal.eq(head.signal),
            started.o.ready.eq(self.unit_retire),
        ]
        m.d.sync += self.events.give.eq(Mux(self.retire, Mux(self.busy, started.o.p.signal, head.signal), 0))
        giving = self.events.give != 0
        if "from_cores" in self._entry.members:
            m.d.comb += self.peers.take.eq(Mux(syncs, head.from_cores, 0))
        if "to_cores" in self._entry.members:
            m.d.sync += self.peers.give.eq(Mux(syncs, head.to_cores, 0))
            giving |= self.peers.give != 0
        m.d.comb += [
            self.retire.eq(self.unit_retire | syncs),
            self.waiting_pc.eq(head.pc),
            self.running_pc.eq(started.o.p.pc),
            self.level.eq(waiting.level),
            self.busy.eq(started.o.valid),
            self.event_stall.eq(~self.busy & waiting.o.valid & ~has_tokens),
            self.settled.eq((self.event_stall | ~self.busy & (self.level == 0)) & ~giving),
        ]
        return m
