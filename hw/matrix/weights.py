"""Loads the next pass's weights while the array works on this one."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.matrix.halves import HALF, to_half, weights_in_half
from tilewright.hw.matrix.layouts import CODING, FACTOR, float_flags, paired, to_factor, weight_pass
from tilewright.hw.parts.commands import optional_field
from tilewright.hw.parts.logic import named, registered
from tilewright.hw.ports import read_port
from tilewright.hw.reader import Reader
from tilewright.isa.machine import Architecture


class WeightLoader(wiring.Component):
    """Fills the shadow weights, one array row a cycle from the top.

    `loaded` says that a whole pass's are there. `taken` pulses in the cycle before row 0 switches to them.
    Loading goes on in that same cycle, so it follows the switch down the array and never overtakes it.
    A row of floats comes as two of `halves`: its first columns and then the rest.
    """

    def __init__(self, arch: Architecture) -> None:
        self._arch = arch
        super().__init__(
            {
                "passes": In(stream.Signature(weight_pass(arch))),
                "port": Out(read_port(arch)),
                "loaded": Out(1),
                "taken": In(1),
                "load_row": Out(arch.rows),
                "weights": Out(FACTOR).array(arch.cols),
                **({"halves": Out(HALF).array(weights_in_half(arch))} if arch.floats else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, rows = Module(), self._arch.rows
        tag_layout = data.StructLayout(
            {"row": range(rows), "last": 1, "coding": CODING, **float_flags(self._arch)}
            | {"pair": int(self._arch.depthwise_pairs)}
        )
        m.submodules.reader = reader = Reader(self._arch, tag_layout)
        wiring.connect(m, reader.port, wiring.flipped(self.port))
        request, response = reader.request, reader.response

        start = named(m, self.passes.valid & self.passes.ready, "start")
        current = registered(m, self.passes.payload, "current", enable=start)
        address, row = Signal.like(current.address, name="address", reset_less=True), Signal(range(rows))
        last = named(m, row + 1 == current.depth, "last")
        m.d.comb += [
            self.passes.ready.eq(~request.valid | request.ready & last),
            request.payload.address.eq(address),
            request.payload.tag.row.eq(row),
            request.payload.tag.last.eq(last),
            request.payload.tag.coding.eq(current.coding),
            request.payload.tag.pair.eq(optional_field(current, "pair")),
        ]
        stride = current.stride
        if self._arch.floats:
            m.d.comb += request.payload.tag.bf16.eq(current.bf16)
            half = 2 * weights_in_half(self._arch)
            stride = Mux(current.floats, Mux(row[0], stride - half, half), stride)
        with m.If(request.valid & request.ready):
            m.d.sync += [address.eq(address + stride), row.eq(Mux(last, 0, row + 1))]
        if self._arch.window_lines > 1:
            first, in_run = Signal.like(address, name="first"), Signal(range(rows + 1))
            with m.If(request.valid & request.ready):
                m.d.sync += in_run.eq(in_run + 1)
                with m.If(in_run == current.run):
                    m.d.sync += [*(each.eq(first + current.leap) for each in (first, address)), in_run.eq(1)]
            with m.If(start):
                m.d.sync += [first.eq(self.passes.payload.address), in_run.eq(1)]
        with m.If(start):
            m.d.sync += address.eq(self.passes.payload.address)
        with m.If(self.passes.ready):
            m.d.sync += request.valid.eq(self.passes.valid)

        line, tag = response.payload.data, response.payload.tag
        m.d.comb += response.ready.eq(~self.loaded | self.taken)
        loads = named(m, response.valid & response.ready, "loads")
        with m.If(response.ready):
            m.d.sync += self.loaded.eq(response.valid & tag.last)
        m.d.sync += self.load_row.eq(Mux(loads, 1 << tag.row, 0))
        own = [line.word_select(column, 8) for column in range(self._arch.cols)]
        own = paired(own, tag.pair) if self._arch.depthwise_pairs else own
        for column, weight in enumerate(self.weights):
            factor = to_factor(own[column], tag.coding)
            m.d.comb += weight.eq(registered(m, factor, f"weight{column}", enable=loads))
        for column, weight in enumerate(self.halves if self._arch.floats else ()):
            number = to_half(m, line.word_select(column, 16), tag.bf16, f"half{column}")
            m.d.comb += weight.eq(registered(m, number, f"half{column}", enable=loads))
        return m
