"""Rows to bursts."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw import bus
from tilewright.hw.dma.rows import row_layout
from tilewright.hw.ports import address_bits
from tilewright.isa.machine import Architecture
from tilewright.isa.pipeline import BURST_BEATS


def placement_layout(arch: Architecture) -> data.StructLayout:
    """Where a burst lies in the scratchpad.

    `sram` matches byte 0 of its first bus word, so it may lie before the row. Only the bytes from
    `first_lane` of that word to `last_lane` of the last belong to the copy. `last` ends the instruction.
    """
    lane = range(arch.bus_bytes)
    return data.StructLayout(
        {
            "sram": address_bits(arch),
            "length": range(BURST_BEATS),
            "first_lane": lane,
            "last_lane": lane,
            "last": 1,
        }
    )


class BurstSplitter(wiring.Component):
    """Cuts rows at each multiple of 16 bus words, so no burst is longer or crosses a 4 KiB boundary.

    Latency 1; a burst a cycle, with no gap between rows.
    """

    def __init__(self, arch: Architecture) -> None:
        self._arch = arch
        burst = data.StructLayout({"request": bus.BURST, "placement": placement_layout(arch)})
        super().__init__(
            {"row": In(stream.Signature(row_layout(arch))), "burst": Out(stream.Signature(burst))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        row, request, placement = self.row.payload, self.burst.p.request, self.burst.p.placement
        lane_bits, beat_bits = bus.lane_bits(self._arch), (BURST_BEATS - 1).bit_length()
        block_bits = lane_bits + beat_bits

        address, sram = Signal.like(row.address), Signal.like(row.sram)
        # The row's last byte, counted from the start of the current block.
        end = Signal(max(len(row.size), block_bits) + 1)
        last_row = Signal()

        first_beat = address[lane_bits:block_bits]
        final = end[block_bits:] == 0
        length = Mux(final, end[lane_bits:block_bits], BURST_BEATS - 1) - first_beat
        m.d.comb += [
            request.address[lane_bits:].eq(address[lane_bits:]),
            request.length.eq(length),
            placement.sram.eq(sram),
            placement.length.eq(length),
            placement.first_lane.eq(address[:lane_bits]),
            placement.last_lane.eq(Mux(final, end[:lane_bits], self._arch.bus_bytes - 1)),
            placement.last.eq(final & last_row),
            self.row.ready.eq(~self.burst.valid | self.burst.ready & final),
        ]
        with m.If(self.row.ready):
            m.d.sync += [
                self.burst.valid.eq(self.row.valid),
                address.eq(row.address),
                sram.eq(row.sram - row.address[:lane_bits]),
                end.eq(row.address[:block_bits] + row.size - 1),
                last_row.eq(row.last),
            ]
        with m.Elif(self.burst.ready):
            m.d.sync += [
                address.eq((address[block_bits:] + 1) << block_bits),
                sram.eq(sram + ((BURST_BEATS - first_beat) << lane_bits)),
                end[block_bits:].eq(end[block_bits:] - 1),
            ]
        return m
