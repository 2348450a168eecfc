"""What the vector unit does with whole lines, past its lanes: tables, transpositions and gathers."""

from collections.abc import Sequence
from functools import partial

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilewright.hw.parts.elements import by_size
from tilewright.hw.parts.logic import named, one_hot_select, pick, registered, rotated
from tilewright.hw.parts.loops import loop_nest
from tilewright.hw.parts.ram import Ram
from tilewright.hw.reader import Reader
from tilewright.hw.vector.actions import Results
from tilewright.hw.vector.operands import Operands
from tilewright.hw.vector.plan import STEP, Plan
from tilewright.isa.pipeline import TABLE_ENTRIES, TRANSPOSE_BLOCKS
from tilewright.isa.rams import BYTE_RAM


class ByteRams:
    """A RAM for each byte of a line. An action drives them under its own condition."""

    def __init__(self, m: Module, count: int) -> None:
        self._m, self.count, self._rams = m, count, [Ram(BYTE_RAM) for _ in range(count)]
        for number, ram in enumerate(self._rams):
            m.submodules[f"bytes{number}"] = ram
        self.line = Cat(ram.read_data for ram in self._rams)

    def write(self, row: Value, line: Value, *, enable: Value) -> None:
        for number, ram in enumerate(self._rams):
            self._m.d.comb += [ram.write_address.eq(row), ram.write_enable.eq(enable)]
            self._m.d.comb += ram.write_data.eq(line.word_select(number, 8))

    def read(self, rows: Sequence[Value], *, enable: Value) -> None:
        for ram, row in zip(self._rams, rows, strict=True):
            self._m.d.comb += [ram.read_address.eq(row), ram.read_enable.eq(enable)]


def look_up_lines(
    m: Module,
    command: data.View,
    plan: Plan,
    operands: Operands,
    table: Reader,
    rams: ByteRams,
    *,
    start: Value,
    room: Value,
) -> tuple[Results, Value]:
    """Each RAM takes its byte of every entry through the reader `table`; then the latency is 1.

    Also gives whether the operands may advance.
    """
    size, is_own = plan.d_type.size, plan.does["table"]
    asked, stored = (
        Signal(range(TABLE_ENTRIES + 1), name=name) for name in ("entries_asked", "entries_stored")
    )
    request, response = table.request, table.response
    started = Signal(name="table_started")
    m.d.sync += started.eq(start | started & ~asked[-1])
    advance = named(m, room & stored[-1], "table_advance")
    takes = named(m, is_own & operands.valid & advance, "table_takes")
    with m.If(is_own):
        m.d.comb += [request.valid.eq(started & ~asked[-1]), response.ready.eq(1)]
        m.d.comb += request.payload.address.eq(command.table + (asked << size))
        entry = by_size(size, lambda each: response.payload.data[: 8 << each].replicate(rams.count >> each))
        rams.write(stored, named(m, entry, "entry"), enable=response.valid)
        indices = [by_size(size, partial(_index_byte, operands.line, n)) for n in range(rams.count)]
        rams.read(indices, enable=takes)
        m.d.sync += [asked.eq(asked + (request.valid & request.ready)), stored.eq(stored + response.valid)]
    with m.If(start):
        m.d.sync += [asked.eq(0), stored.eq(0)]
    valid = Signal(name="table_valid")
    m.d.sync += valid.eq(takes | valid & ~room)
    return Results(valid, registered(m, operands.step, "table_step", enable=takes), line=rams.line), advance


def transpose(
    m: Module, command: data.View, plan: Plan, operands: Operands, rams: ByteRams, *, room: Value
) -> tuple[Results, Value]:
    """A block has a line of each piece. Its first row leaves 2 cycles after its last line has come.

    Line i is stored rotated by i elements, so that a row's elements lie in different RAMs. Also gives whether
    the operands may advance.
    """
    size, is_own, bits = plan.d_type.size, plan.does["transpose"], exact_log2(rams.count)
    written, read = (
        Signal(exact_log2(TRANSPOSE_BLOCKS) + 1, name=f"blocks_{n}") for n in ("written", "read")
    )
    piece, row = Signal(bits, name="piece"), Signal(bits, name="block_row")
    advance = named(m, written != read ^ TRANSPOSE_BLOCKS, "block_room")
    takes = named(m, is_own & operands.valid & advance, "piece_takes")
    with m.If(takes):
        ends = operands.step.ends_window
        m.d.sync += [piece.eq(Mux(ends, 0, piece + 1)), written.eq(written + ends)]

    gives = named(m, (written != read) & room, "row_gives")
    lasts = loop_nest(m, {f"rows_{name}": command[name] for name in ("n0", "n1", "n2")}, step=gives)
    last_row = named(m, by_size(size, lambda each: (rams.count >> each) - 1), "last_block_row", bits)
    with m.If(gives):
        ends = lasts[0] | (row == last_row)
        m.d.sync += [row.eq(Mux(ends, 0, row + 1)), read.eq(read + ends)]
    with m.If(is_own):
        line = rotated(m, operands.line, named(m, piece << size, "piece_bytes", bits), "piece", unit=8)
        rams.write(Cat(piece, written[:-1]), line, enable=takes)
        pieces = ((Const(n, bits) >> size) - row & last_row for n in range(rams.count))
        rams.read([Cat(each[:bits], read[:-1]) for each in pieces], enable=gives)
    valid = Signal(name="row_valid")
    m.d.sync += valid.eq(gives | valid & ~room)
    line = rotated(m, rams.line, registered(m, row << size, "row_bytes", bits, enable=gives), "row", unit=-8)
    return Results(valid, registered(m, Cat(1, *lasts), "row_step", STEP, enable=gives), line=line), advance


def gather(m: Module, command: data.View, plan: Plan, operands: Operands) -> Results:
    """Latency 0."""
    count = len(operands.line) // 8
    bits, line = exact_log2(count), [operands.line.word_select(n, 8) for n in range(count)]
    widths = registered(m, Cat(command.n0[: bits + 1] == n for n in range(1, count + 1)), "piece_widths")
    gathered = []
    for byte in range(count):
        choices = [
            (is_it, Cat(*(Const(x, bits) for x in divmod(byte, n)))) for n, is_it in enumerate(widths, 1)
        ]
        place = named(m, one_hot_select(choices), f"place{byte}", 2 * bits)
        source = registered(m, place[:bits] * command.ak0[:bits] + place[bits:], f"source{byte}", bits)
        gathered.append(pick(line, source))
    return Results(operands.valid & plan.does["gather"], operands.step, line=Cat(gathered))


def _index_byte(line: Value, ram: int, size: int) -> Value:
    """An entry of 2**`size` bytes lies in as many RAMs, which share its index."""
    return line.word_select(ram >> size, 8)
