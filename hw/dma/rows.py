"""A copy instruction to its rows."""

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.bus import ADDRESS_BITS
from tilewright.hw.ports import address_bits, command_layout
from tilewright.isa.machine import Architecture, Machine


def row_layout(arch: Architecture) -> data.StructLayout:
    """`size` adjacent bytes in both memories. `last` marks the end of the instruction."""
    sram = address_bits(arch)
    return data.StructLayout({"address": ADDRESS_BITS, "sram": sram, "size": sram + 1, "last": 1})


class RowWalker(wiring.Component):
    """Latency 1; a row a cycle, with no gap between instructions."""

    def __init__(self, machine: Machine, unit: str) -> None:
        super().__init__(
            {
                "command": In(stream.Signature(command_layout(machine, unit))),
                "row": Out(stream.Signature(row_layout(machine.arch))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        new, row = self.command.payload, self.row.payload
        copy = Signal.like(new, reset_less=True)
        address, plane_address = (Signal.like(row.address, reset_less=True) for _ in range(2))
        sram, plane_sram = (Signal.like(row.sram, reset_less=True) for _ in range(2))
        rows_left, planes_left = Signal.like(new.n1), Signal.like(new.n2)
        # Registered, since the queue's handshake waits on them.
        last_row, last_plane = Signal(), Signal()

        m.d.comb += [
            row.address.eq(address),
            row.sram.eq(sram),
            row.size.eq(copy.size),
            row.last.eq(last_row & last_plane),
            self.command.ready.eq(~self.row.valid | self.row.ready & row.last),
        ]
        with m.If(self.command.ready):
            m.d.sync += self.row.valid.eq(self.command.valid)
            with m.If(self.command.valid):
                m.d.sync += [
                    copy.eq(new),
                    *(target.eq(new.offset) for target in (address, plane_address)),
                    *(target.eq(new.sram) for target in (sram, plane_sram)),
                    rows_left.eq(new.n1),
                    planes_left.eq(new.n2),
                    last_row.eq(new.n1 == 1),
                    last_plane.eq(new.n2 == 1),
                ]
        with m.Elif(self.row.ready & last_row):
            next_address, next_sram = plane_address + copy.offset2, plane_sram + copy.sram2
            m.d.sync += [
                *(target.eq(next_address) for target in (address, plane_address)),
                *(target.eq(next_sram) for target in (sram, plane_sram)),
                rows_left.eq(copy.n1),
                planes_left.eq(planes_left - 1),
                last_row.eq(copy.n1 == 1),
                last_plane.eq(planes_left == 2),
            ]
        with m.Elif(self.row.ready):
            m.d.sync += [
                address.eq(address + copy.offset1),
                sram.eq(sram + copy.sram1),
                rows_left.eq(rows_left - 1),
                last_row.eq(rows_left == 2),
            ]
        return m
