"""The array's left edge, where input bytes become factors."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.matrix.layouts import FACTOR, slot, to_factor
from tilewright.hw.parts.clocks import gated
from tilewright.hw.parts.logic import low_mask, named, one_hot_select, pick, registered
from tilewright.hw.parts.ram import BlockRam
from tilewright.isa.machine import Architecture
from tilewright.isa.pipeline import LINE_SLOTS
from tilewright.isa.rams import line_buffer_ram

Line = Sequence[Value]


def activations_signature(arch: Architecture) -> wiring.Signature:
    """A factor for every element of the rows that depthwise passes use, and one for each row below them.

    With clock gating, column 0 of the window stands for all unless they are `depthwise`, and the others
    are `awake` only while they hold such factors or the array does.
    """
    rows = arch.window_rows
    return wiring.Signature(
        {"window": Out(FACTOR).array(rows, arch.cols), "rows": Out(FACTOR).array(arch.rows - rows)}
        | ({"depthwise": Out(1), "awake": Out(1)} if arch.clock_gating else {})
    )


class InputEdge(wiring.Component):
    """Applies padding, signedness and the zero point to a slot's line, and lays it out on the array's rows.

    Each line of a pass has a run of rows: the slot's own the last, and those of the line buffers the ones
    above. A convolution gives byte r of a line to all of row r of its run. A depthwise pass gives byte c to
    column c of the run's lowest row, from where it moves up a row with each slot. Unused rows get zero. The
    factor of a float's byte is that byte, and above it whether it is present. Latency 2; one slot a cycle.
    """

    def __init__(self, arch: Architecture) -> None:
        self._arch = arch
        super().__init__(
            {
                "valid": In(1),
                "slot": In(slot(arch)),
                "line": In(8 * arch.line_bytes),
                "activations": Out(activations_signature(arch)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, arch, control = Module(), self._arch, self.slot.control

        def factor(byte: Value, present: Value, name: str) -> Signal:
            value = to_factor(named(m, Mux(present, byte, control.pad_value), f"{name}_byte"), control.coding)
            if arch.floats and arch.depthwise_floats:
                value = Mux(control.floats, Cat(byte, present).as_signed(), value)
            return self._first_stage(m, value, name)

        factors = [
            factor(self.line.word_select(index, 8), self.slot.present[index], f"factor{index}")
            for index in range(max(arch.rows, arch.cols))
        ]
        padding = factor(Const(0, 8), Const(0), "padding")
        used = self._first_stage(m, low_mask(control.depth, arch.rows + 1), "used")
        valid = registered(m, self.valid, "factors_valid")

        # For each line of the pass, the row that ends its run.
        lines, ends, spread = [factors], [used[:-1] & ~used[1:]], list[Value](factors)
        if arch.window_lines > 1:
            lines = [list(line) for line in self._lines(m, factors, padding, valid)]
            ends = [self._ends(m, number) for number in range(arch.window_lines)]
            spread = self._spread(m, lines, ends[0])
        for row, output in enumerate(self.activations.rows, arch.window_rows):
            m.d.comb += output.eq(registered(m, Mux(used[row], spread[row], 0), f"row{row}", enable=valid))
        self._window(m, lines, ends, spread, padding, used=used, valid=valid)
        return m

    def _first_stage(self, m: Module, value: Value, name: str) -> Signal:
        return registered(m, value, name, enable=self.valid)

    def _lines(self, m: Module, factors: Line, padding: Value, valid: Value) -> list[Line]:
        """The lines of the pass at this slot's place in their rows, from the top one down."""
        shape, control = line_buffer_ram(self._arch), self.slot.control
        width, place = shape.width // FACTOR.width, Signal(range(LINE_SLOTS), name="place", reset_less=True)
        here = named(m, Mux(self.slot.starts_row, 0, place + 1), "here", len(place))
        m.d.sync += place.eq(Mux(self.valid, here, place))
        count, earlier = (
            self._first_stage(m, *each) for each in ((control.lines, "lines"), (self.slot.earlier, "earlier"))
        )
        by_age = [factors[:width]]
        for age in range(1, self._arch.window_lines):
            ram = BlockRam(m, f"line_buffer{age}", shape)
            ram.write(place, Cat(by_age[-1]), enable=valid & (count > age))
            stored = ram.read(here, enable=self.valid & (control.lines > age))
            own = (stored.word_select(n, FACTOR.width).as_signed() for n in range(width))
            by_age.append([named(m, Mux(earlier < age, padding, each), f"aged{age}") for each in own])
        lines: list[Line] = []
        for number in range(len(by_age)):
            age = named(m, count - 1 - number, f"age{number}", range(len(by_age) - number))
            own = (pick(column[: len(by_age) - number], age) for column in zip(*by_age, strict=True))
            lines.append([named(m, each, f"line{number}") for each in own])
        # Only a pass of one line is that deep.
        return [[*lines[0], *factors[width:]], *lines[1:]]

    def _ends(self, m: Module, number: int) -> Value:
        control, count = self.slot.control, number + 1
        rows = (
            control.run == row // count if row % count == 0 else Const(0)
            for row in range(1, self._arch.rows + 1)
        )
        return self._first_stage(m, Mux(control.lines > number, Cat(rows), 0), f"ends{number}")

    def _spread(self, m: Module, lines: Sequence[Line], runs: Value) -> list[Value]:
        """Each row's factor in a convolution. Bit i of `runs` says that a run is i + 1 rows."""
        rows, spread = self._arch.rows, []
        for row in range(rows):
            choices = [(runs[row:].any(), lines[0][row])] + [
                (runs[run - 1], lines[row // run][row % run])
                for run in range(1, row + 1)
                if row // run < len(lines) and (row // run + 1) * run <= rows
            ]
            spread.append(named(m, one_hot_select(choices), f"spread{row}", FACTOR))
        return spread

    def _window(
        self,
        m: Module,
        lines: Sequence[Line],
        ends: Sequence[Value],
        spread: Line,
        padding: Value,
        *,
        used: Value,
        valid: Value,
    ) -> None:
        arch, control, half = self._arch, self.slot.control, self._arch.cols // 2
        depthwise = self._first_stage(m, control.depthwise, "depthwise")
        starts_row = self._first_stage(m, self.slot.starts_row, "starts_row")
        pair = self._first_stage(m, control.pair, "pair") if arch.depthwise_pairs else Const(0)
        columns = gated(m, "columns", self._stay_awake(m, depthwise, valid) if arch.clock_gating else None)
        held: Line = []
        coming: Line = []
        for row in reversed(range(arch.window_rows)):
            takes = [
                (named(m, depthwise & end[row], f"row{row}_takes{number}"), line)
                for number, (end, line) in enumerate(zip(ends, lines, strict=True))
                if (row + 1) % (number + 1) == 0 and row < (number + 1) * arch.depthwise_taps
            ]
            # No pass is deeper than the window, so its lowest row has nothing to take from below.
            common = Mux(depthwise, padding, spread[row]) if held else spread[row]
            values = [named(m, Mux(used[row], common, 0), f"row{row}_common")] * arch.cols
            if held:
                shifts = named(m, depthwise & used[row + 1] & (~starts_row | pair), f"row{row}_shifts")
                if arch.depthwise_pairs:
                    # The taps of a pair lie half a line apart.
                    between = zip([*held[half:], *coming[:half]], held, strict=True)
                    held = [Mux(pair, *each) for each in between]
                values = [Mux(shifts, lower, value) for lower, value in zip(held, values, strict=True)]
            for condition, line in takes:
                values = [Mux(condition, line[column], value) for column, value in enumerate(values)]
            coming = [named(m, value, f"coming{row}_{column}", FACTOR) for column, value in enumerate(values)]
            held = [
                registered(columns if column else m, value, f"window{row}_{column}", enable=valid)
                for column, value in enumerate(coming)
            ]
            m.d.comb += [
                port.eq(value) for port, value in zip(self.activations.window[row], held, strict=True)
            ]

    def _stay_awake(self, m: Module, depthwise: Value, valid: Value) -> Value:
        out, left = self.activations, Signal(range(self._arch.rows + 2))
        comes = self.valid & self.slot.control.depthwise
        m.d.sync += [
            left.eq(Mux(comes, self._arch.rows + 1, left - left.any())),
            out.awake.eq(comes | left.any()),
        ]
        m.d.comb += out.depthwise.eq(registered(m, depthwise, "window_is_depthwise", enable=valid))
        return out.awake
