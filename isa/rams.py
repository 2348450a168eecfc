"""The RAMs of a machine, from which the RTL is built and their cost is worked out."""

from typing import NamedTuple

from tilewright.isa.machine import WORD_BITS, Architecture, Machine
from tilewright.isa.pipeline import (
    BURST_BEATS,
    FETCH_BUFFER_BYTES,
    LINE_SLOTS,
    LOAD_BURSTS_IN_FLIGHT,
    ROW_WORDS,
    TABLE_ENTRIES,
    slot_rows,
)

#: A RAM of so many words is worth a macro. A smaller one is made of flip-flops, and counts as logic.
MACRO_WORDS = 256


class RamShape(NamedTuple):
    """It has a read and a write port, or one port for both. Its words are written in `lanes` parts."""

    words: int
    width: int
    lanes: int = 1
    ports: int = 2

    @property
    def bits(self) -> int:
        return self.words * self.width

    @property
    def is_macro(self) -> bool:
        return self.words >= MACRO_WORDS

    @property
    def address_bits(self) -> int:
        return max(1, (self.words - 1).bit_length())

    @property
    def port_kind(self) -> str:
        return "1rw" if self.ports == 1 else "1r1w"

    @property
    def module(self) -> str:
        lanes = f"_{self.lanes}lanes" * (self.lanes > 1)
        return f"tilewright_ram_{self.port_kind}_{self.words}x{self.width}{lanes}"


class Rams(NamedTuple):
    """`count` equal RAMs, in all cores together."""

    use: str
    shape: RamShape
    count: int  # type: ignore[assignment]


def scratchpad_ram(arch: Architecture) -> RamShape:
    """A bank has two: its even rows and its odd ones."""
    line = arch.line_bytes
    return RamShape(arch.bank_bytes // line // 2, 8 * line, line, arch.sram_ports)


def sums_ram(arch: Architecture) -> RamShape:
    return RamShape(arch.accumulator_rows, 32)


def line_buffer_ram(arch: Architecture) -> RamShape:
    """An earlier row of a pass's input, as factors of 9 bits."""
    return RamShape(LINE_SLOTS, 9 * max(arch.cols, arch.rows // 2))


#: The vector unit has one for each byte of a line, which holds a table or the blocks of a transposition.
BYTE_RAM = RamShape(TABLE_ENTRIES, 8)


def queue_slots(machine: Machine) -> int:
    return 1 << (machine.limits.queue_depth - 1).bit_length()


def queue_ram(machine: Machine) -> RamShape:
    return RamShape(sum(slot_rows(machine).values()) * queue_slots(machine), ROW_WORDS * WORD_BITS, ROW_WORDS)


def machine_rams(machine: Machine) -> list[Rams]:
    arch = machine.arch
    columns = arch.cols * any(
        s.unit == "matrix" and s.action != "sync" for s in machine.instructions.values()
    )
    actions = {spec.action for spec in machine.instructions.values()}
    loads = "load" in actions
    # A burst's address in the scratchpad, its length, its first and last lane, and a mark.
    burst = sum((size - 1).bit_length() for size in (arch.sram_bytes, BURST_BEATS, *[arch.bus_bytes] * 2)) + 1
    in_core = [
        Rams("scratchpad", scratchpad_ram(arch), 2 * arch.banks),
        Rams("accumulator", sums_ram(arch), columns),
        Rams("sums for the drain", sums_ram(arch), columns),
        Rams("line buffers", line_buffer_ram(arch), (arch.window_lines - 1) * bool(columns)),
        Rams("tables and transpositions", BYTE_RAM, arch.line_bytes * bool(actions & {"table", "transpose"})),
        Rams("instruction queues", queue_ram(machine), 1),
        Rams("prefetch buffer", RamShape(FETCH_BUFFER_BYTES // arch.bus_bytes, 8 * arch.bus_bytes + 1), 1),
        Rams("bursts in flight", RamShape(min(arch.reads_in_flight, LOAD_BURSTS_IN_FLIGHT), burst), loads),
    ]
    return [each._replace(count=each.count * arch.cores) for each in in_core if each.count]
