"""Fetches what the drain needs besides sums."""

from enum import IntEnum

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hw.parts.logic import named, pick, registered, shifted_up
from tilewright.hw.parts.loops import loop_nest
from tilewright.hw.ports import command_layout, read_port
from tilewright.hw.reader import Reader
from tilewright.isa.machine import Machine

TABLE_BYTES = 256


class Part(IntEnum):
    """In the order of fetching."""

    TABLE = 0
    BIAS = 1
    MULTIPLIERS = 2
    SHIFTS = 3


class ParameterFetcher(wiring.Component):
    """From `start`, reads the job's table and then each group's bias, multipliers and shifts, a line a cycle.

    `loaded` says that a group may be drained, and `ends_group` that it has been. The next group's lines are
    read ahead and then take a cycle each to move in. The table's lines come out under `table_write`.
    """

    def __init__(self, machine: Machine) -> None:
        self._arch = arch = machine.arch
        self._table_lines = TABLE_BYTES // arch.line_bytes
        self._word_lines = -(-4 * arch.cols // arch.line_bytes)
        super().__init__(
            {
                "job": In(command_layout(machine, "matrix")),
                "start": In(1),
                "port": Out(read_port(arch)),
                "loaded": Out(1),
                "ends_group": In(1),
                "bias": Out(signed(32)).array(arch.cols),
                "multipliers": Out(signed(32)).array(arch.cols),
                "shifts": Out(8).array(arch.cols),
                "table_write": Out(1),
                "table_row": Out(range(self._table_lines)),
                "table_line": Out(8 * arch.line_bytes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, job = Module(), self.job
        lines = range(max(self._table_lines, self._word_lines))
        m.submodules.reader = reader = Reader(
            self._arch, data.StructLayout({"part": Part, "line": lines, "last": 1})
        )
        wiring.connect(m, reader.port, wiring.flipped(self.port))
        by_group = named(m, job.has_bias | job.per_channel, "by_group")
        self._request(m, reader, by_group)

        response = reader.response
        line, tag = response.payload.data, response.payload.tag
        m.d.comb += response.ready.eq(~self.loaded)
        arrives = named(m, response.valid & ~self.loaded, "arrives")
        with m.If(self.start):
            m.d.sync += self.loaded.eq(~by_group & ~job.has_table)
        with m.Elif(self.ends_group & by_group):
            m.d.sync += self.loaded.eq(0)
        with m.Elif(arrives & tag.last):
            m.d.sync += self.loaded.eq(1)

        def keep(part: Part, outputs: list[Signal]) -> None:
            in_line = len(line) // len(outputs[0])
            for channel, output in enumerate(outputs):
                value = line.word_select(channel % in_line, len(output))
                enable = arrives & (tag.part == part) & (tag.line == channel // in_line)
                m.d.comb += output.eq(registered(m, value, f"{part.name.lower()}{channel}", enable=enable))

        keep(Part.BIAS, self.bias)
        keep(Part.MULTIPLIERS, self.multipliers)
        keep(Part.SHIFTS, self.shifts)
        m.d.comb += [
            self.table_write.eq(arrives & (tag.part == Part.TABLE)),
            self.table_row.eq(tag.line),
            self.table_line.eq(line),
        ]
        return m

    def _request(self, m: Module, reader: Reader, by_group: Value) -> None:
        job, request = self.job, reader.request
        tag, lane_bits = request.payload.tag, exact_log2(self._arch.line_bytes)
        part, line = Signal(Part), Signal.like(tag.line, name="line")
        first_channel = Signal.like(request.payload.address, name="first_channel", reset_less=True)
        step = named(m, request.valid & request.ready, "step")

        def for_part(*values: Value | int) -> Value:
            return pick(map(Value.cast, values), part)

        last_word_line = registered(m, shifted_up(job.n - 1, 2)[lane_bits:], "last_word_line", len(line))
        ends_part = named(
            m, line == for_part(self._table_lines - 1, last_word_line, last_word_line, 0), "ends_part"
        )
        last = named(m, ends_part & for_part(~by_group, ~job.per_channel, 0, 1), "last")
        (last_group,) = loop_nest(m, {"group": job.groups}, step=step & last & by_group)
        words = shifted_up(first_channel, 2)
        offset = for_part(0, words, words, first_channel) + shifted_up(line, lane_bits)
        m.d.comb += [
            request.payload.address.eq(for_part(job.table, job.bias, job.multipliers, job.shifts) + offset),
            tag.eq(Cat(part, line, last)),
        ]

        group_start = Mux(job.has_bias, Part.BIAS, Part.MULTIPLIERS)
        with m.If(self.start):
            m.d.sync += [
                request.valid.eq(by_group | job.has_table),
                part.eq(Mux(job.has_table, Part.TABLE, group_start)),
                first_channel.eq(0),
            ]
        with m.Elif(step):
            m.d.sync += line.eq(Mux(ends_part, 0, line + 1))
            with m.If(ends_part):
                m.d.sync += part.eq(
                    Mux(last, group_start, for_part(group_start, Part.MULTIPLIERS, Part.SHIFTS, 0))
                )
            with m.If(last):
                m.d.sync += [
                    first_channel.eq(first_channel + job.n),
                    request.valid.eq(by_group & ~last_group),
                ]
