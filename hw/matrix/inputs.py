"""The input address generator: im2col on the fly."""

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.matrix.layouts import add_sticky, input_pass, slot
from tilewright.hw.parts.logic import low_mask, named, registered
from tilewright.hw.parts.loops import loop_nest
from tilewright.hw.ports import read_port
from tilewright.hw.reader import Reader
from tilewright.isa.machine import Machine


class InputFetcher(wiring.Component):
    """Reads one line for each slot of a pass. Latency 2 plus a reader's; no gap between passes."""

    def __init__(self, machine: Machine) -> None:
        self._arch = machine.arch
        self._reader = Reader(machine.arch, slot(machine.arch))
        super().__init__(
            {
                "passes": In(stream.Signature(input_pass(machine))),
                "slots": Out(self._reader.response.signature),
                "port": Out(read_port(machine.arch)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.reader = reader = self._reader
        wiring.connect(m, reader.port, wiring.flipped(self.port))
        wiring.connect(m, reader.response, wiring.flipped(self.slots))
        request, offered = reader.request, self.passes.payload

        # Stage 1 walks the positions.
        busy, starts_row = Signal(), Signal(init=1)
        step = named(m, busy & request.ready, "step")
        start = named(m, self.passes.valid & self.passes.ready, "start")
        current = registered(m, offered, "current", enable=start)
        x = Signal.like(current.x, name="x", reset_less=True)
        y = Signal.like(current.y, name="y", reset_less=True)
        slots_left = Signal(max(len(current.lead), len(current.slide)), reset_less=True)
        ends_pixel = named(m, slots_left == 1, "ends_pixel")
        (last_pixel,) = loop_nest(m, {"ox": current.out_w}, step=step & ends_pixel)
        ends_row = named(m, ends_pixel & last_pixel, "ends_row")
        row_emits, earlier = self._walk_rows(m, current, start=start, step=step & ends_row)
        (last_row,) = loop_nest(m, {"oy": current.out_h}, step=step & ends_row & row_emits)
        last = named(m, ends_row & row_emits & last_row, "last")
        m.d.comb += self.passes.ready.eq(~busy | step & last)
        with m.If(self.passes.ready):
            m.d.sync += busy.eq(self.passes.valid)
        with m.If(step):
            m.d.sync += starts_row.eq(ends_row)
        with m.If(start):
            m.d.sync += [x.eq(offered.x), y.eq(offered.y), slots_left.eq(offered.lead)]
        with m.Elif(step & ends_row):
            m.d.sync += [x.eq(current.x), y.eq(y + current.stride_y), slots_left.eq(current.lead)]
        with m.Elif(step):
            m.d.sync += [
                x.eq(add_sticky(x, current.stride_x)),
                slots_left.eq(Mux(ends_pixel, current.slide, slots_left - 1)),
            ]

        # Stage 2 turns one into an address and a mask. A row outside the input may read any address.
        def stage(value: ValueLike, name: str, shape: int | None = None) -> Signal:
            return registered(m, value, name, shape, enable=step)

        address_bits, line = len(current.origin), self._arch.line_bytes
        row_offset = stage(y[: len(current.a_height)] * current.a_pitch, "row_offset", address_bits)
        in_first_row = stage(current.origin + x, "in_first_row", address_bits)
        row_present = stage(y.as_unsigned() < current.a_height, "row_present")
        to_left, to_right = stage(current.left - x, "to_left"), stage(current.right - x, "to_right")
        with m.If(request.ready):
            m.d.sync += request.valid.eq(busy)
        tag = request.payload.tag
        m.d.comb += [
            request.payload.address.eq(row_offset + in_first_row),
            tag.present.eq(Mux(row_present, low_mask(to_right, line) & ~low_mask(to_left, line), 0)),
            tag.control.eq(stage(current.control, "control")),
            tag.starts_row.eq(stage(starts_row, "started_row")),
            tag.emits.eq(stage(ends_pixel & row_emits, "emitted")),
            tag.last.eq(stage(last, "was_last")),
        ]
        if self._arch.window_lines > 1:
            m.d.comb += tag.earlier.eq(stage(earlier, "earlier_rows"))
        return m

    def _walk_rows(self, m: Module, current: data.View, *, start: Value, step: Value) -> tuple[Value, Value]:
        """Whether the input row at hand completes a row of pixels, and how many the line buffers have."""
        if (lines := self._arch.window_lines) == 1:
            return Const(1), Const(0)
        rows_left, earlier = Signal(range(lines + 1)), Signal(range(lines))
        emits = named(m, rows_left == 1, "row_emits")
        with m.If(start):
            m.d.sync += [rows_left.eq(self.passes.p.lead_rows), earlier.eq(0)]
        with m.Elif(step):
            m.d.sync += rows_left.eq(Mux(emits, current.rise, rows_left - 1))
            m.d.sync += earlier.eq(earlier + (earlier != lines - 1))
        return emits, earlier
