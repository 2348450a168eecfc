"""The banked scratchpad."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In
from amaranth.utils import exact_log2

from tilewright.hw.parts.logic import (
    any_of,
    delay_line,
    low_mask,
    named,
    one_hot_select,
    registered,
    rotated,
    shifted_up,
)
from tilewright.hw.parts.ram import BlockRam
from tilewright.hw.ports import read_port, write_port
from tilewright.isa.machine import Architecture


class Scratchpad(wiring.Component):
    """Serves a line at any byte address to each port, in every cycle that the port wins its bank.

    A bank is a range of addresses, made of one byte-wide memory for each lane of a line; it does one
    read and one write a cycle. A line that crosses the end of a bank claims the next one too. A port
    loses if a port of lower index claims one of its banks. Reads take `READ_LATENCY` cycles and see the
    writes granted in earlier cycles.
    """

    def __init__(self, arch: Architecture, readers: int, writers: int) -> None:
        self._arch = arch
        self._rows = arch.bank_bytes // arch.line_bytes
        self._place = data.StructLayout({"lane": exact_log2(arch.line_bytes), "row": exact_log2(self._rows)})
        self._address = data.StructLayout({"place": self._place, "bank": exact_log2(arch.banks)})
        super().__init__(
            {"read": In(read_port(arch)).array(readers), "write": In(write_port(arch)).array(writers)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        banks = [
            [
                BlockRam(m, f"bank{bank}_{lane}", width=8, depth=self._rows)
                for lane in range(self._arch.line_bytes)
            ]
            for bank in range(self._arch.banks)
        ]
        self._serve_reads(m, banks)
        self._serve_writes(m, banks)
        return m

    def _arbitrate(
        self, m: Module, ports: Sequence[Any], addresses: Sequence[data.View], name: str
    ) -> tuple[list[Signal], list[Signal]]:
        """Drives `ready`. Gives, for each port, the banks that it claims and the bank of its last byte.

        Only a bank's first claimant can win it, so its multiplexers need not wait for `ready`.
        """
        taken, claims, end_banks = Const(0, self._arch.banks), [], []
        for index, (port, address) in enumerate(zip(ports, addresses, strict=True)):
            crosses = address.place.row.all() & address.place.lane.any()
            home = named(m, port.valid << address.bank, f"{name}{index}_home")
            claim = named(m, home | Mux(crosses, home.rotate_left(1), 0), f"{name}{index}_claim")
            m.d.comb += port.ready.eq(~(claim & taken).any())
            claims.append(claim)
            end_banks.append(named(m, address.bank + crosses, f"{name}{index}_end", len(address.bank)))
            taken = named(m, taken | claim, f"{name}{index}_taken")
        return claims, end_banks

    def _lane_rows(self, m: Module, place: data.View, name: str) -> tuple[Signal, list[Value]]:
        """The lanes before the line's first byte, which hold its tail one row on, and each lane's row."""
        tail = named(m, low_mask(place.lane, self._arch.line_bytes), f"{name}_tail")
        next_row = named(m, place.row + 1, f"{name}_next_row", len(place.row))
        return tail, [Mux(bit, next_row, place.row) for bit in tail]

    def _serve_reads(self, m: Module, banks: list[list[BlockRam]]) -> None:
        addresses = [self._address(port.address) for port in self.read]
        claims, end_banks = self._arbitrate(m, self.read, addresses, "read")
        outputs = []
        for bank, rams in enumerate(banks):
            name = f"bank{bank}_read"
            wanted = [claim[bank] for claim in claims]
            active = registered(m, any_of(wanted), name)
            winner = _first(wanted, [address.place for address in addresses])
            _, rows = self._lane_rows(m, registered(m, winner, f"{name}_place", self._place), name)
            outputs.append([ram.read(row, enable=active) for ram, row in zip(rams, rows, strict=True)])
        lanes = [
            named(m, Cat(column), f"lane{lane}") for lane, column in enumerate(zip(*outputs, strict=True))
        ]

        for index, (port, address) in enumerate(zip(self.read, addresses, strict=True)):
            name = f"read{index}"
            granted = delay_line(m, port.valid & port.ready, 2, f"{name}_granted")[-1]
            first_lane = delay_line(m, address.place.lane, 2, f"{name}_lane")[-1]
            home = delay_line(m, address.bank, 2, f"{name}_bank")[-1]
            end = delay_line(m, end_banks[index], 2, f"{name}_end_bank")[-1]
            tail = named(m, low_mask(first_lane, len(lanes)), f"{name}_tail")
            line = Cat((lane >> shifted_up(Mux(tail[i], end, home), 3))[:8] for i, lane in enumerate(lanes))
            line = registered(m, line, f"{name}_line", enable=granted)
            rotation = registered(m, first_lane, f"{name}_rotation", enable=granted)
            m.d.comb += port.data.eq(rotated(m, line, rotation, f"{name}_rotated", unit=-8))

    def _serve_writes(self, m: Module, banks: list[list[BlockRam]]) -> None:
        addresses = [self._address(port.payload.address) for port in self.write]
        claims, end_banks = self._arbitrate(m, self.write, addresses, "write")
        lines, masks = [], []
        for index, (port, address) in enumerate(zip(self.write, addresses, strict=True)):
            lines.append(rotated(m, port.payload.data, address.place.lane, f"write{index}_line", unit=8))
            masks.append(rotated(m, port.payload.mask, address.place.lane, f"write{index}_mask", unit=1))

        for bank, rams in enumerate(banks):
            name = f"bank{bank}_write"
            wanted = [claim[bank] for claim in claims]
            wins = [wants & port.ready for wants, port in zip(wanted, self.write, strict=True)]

            def winner(values: Sequence[Value], wins: Sequence[Value] = wins) -> Value:
                return one_hot_select(zip(wins, values, strict=True))

            line = registered(m, _first(wanted, lines), f"{name}_line")
            mask = registered(m, _first(wanted, masks), f"{name}_mask")
            place = registered(
                m, _first(wanted, [address.place for address in addresses]), f"{name}_place", self._place
            )
            has_head = registered(
                m, winner([address.bank == bank for address in addresses]), f"{name}_has_head"
            )
            has_tail = registered(m, winner([end == bank for end in end_banks]), f"{name}_has_tail")
            tail, rows = self._lane_rows(m, place, name)
            enables = named(m, mask & (Mux(has_tail, tail, 0) | Mux(has_head, ~tail, 0)), f"{name}_enables")
            for lane, (ram, row) in enumerate(zip(rams, rows, strict=True)):
                ram.write(row, line[8 * lane : 8 * lane + 8], enable=enables[lane])


def _first(conditions: Sequence[Value], values: Sequence[Value]) -> Value:
    """The first value whose condition holds, or else the last."""
    if len(values) <= 1:
        return Value.cast(values[0]) if values else Const(0)
    half = len(values) // 2
    early, late = _first(conditions[:half], values[:half]), _first(conditions[half:], values[half:])
    return Mux(any_of(conditions[:half]), early, late)
