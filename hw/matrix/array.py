"""The weight-stationary systolic array."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.matrix.edge import activations_signature
from tilewright.hw.matrix.layouts import FACTOR, SUM
from tilewright.hw.parts.clocks import gated
from tilewright.hw.parts.logic import delay_line, named, registered
from tilewright.isa.machine import Architecture


class SystolicArray(wiring.Component):
    """Adds each row's products to sums that move down one row a cycle. It never stalls.

    The sums for the `activations` of cycle t enter at `top` in cycle t + `product_latency`. They are at
    `bottom` `rows` cycles later, and at `bottom_next` a cycle before that.

    `switch` in cycle t - 1 gives those activations the shadow weights in the top `depth` rows, and zeros
    below; it reaches row r after r cycles. `load_row` is one-hot and writes `weights` to that row's shadow.
    """

    def __init__(self, arch: Architecture, *, product_latency: int) -> None:
        self._arch, self._product_latency = arch, product_latency
        super().__init__(
            {
                "activations": In(activations_signature(arch)),
                "load_row": In(arch.rows),
                "weights": In(FACTOR).array(arch.cols),
                "switch": In(1),
                "depth": In(range(arch.rows + 1)),
                "top": In(SUM).array(arch.cols),
                "bottom_next": Out(SUM).array(arch.cols),
                "bottom": Out(SUM).array(arch.cols),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, rows = Module(), self._arch.rows
        switches = delay_line(m, self.switch, rows - 1, "switch", reset=True)
        depths = delay_line(m, self.depth, rows - 1, "depth")
        sums = list(self.top)
        columns = gated(m, "columns", self.activations.awake if self._arch.clock_gating else None)
        for row in range(rows):
            used, loads = named(m, depths[row] > row, f"row{row}_used"), self.load_row[row]
            for column, activation in enumerate(self._skewed(m, columns, row)):
                name = f"pe{row}_{column}"
                shadow = registered(m, self.weights[column], f"{name}_shadow", enable=loads)
                # The activation is zero too, but a shadow that was never loaded is X in a simulator.
                weight = registered(m, Mux(used, shadow, 0), f"{name}_weight", enable=switches[row])
                product = delay_line(m, activation * weight, self._product_latency, f"{name}_product")[-1]
                total = sums[column] + product
                sums[column] = registered(m, total, f"{name}_sum", SUM)
                if row == rows - 1:
                    m.d.comb += [self.bottom_next[column].eq(total), self.bottom[column].eq(sums[column])]
        return m

    def _skewed(self, m: Module, columns: Module, row: int) -> list[Value]:
        """The row's activations, as late as the sums that they belong to."""

        def late(module: Module, value: Signal, name: str) -> Value:
            return delay_line(module, value, row, name)[-1]

        window = self.activations.window
        if row >= len(window):
            return [late(m, self.activations.rows[row - len(window)], f"skew{row}")] * self._arch.cols
        first = late(m, window[row][0], f"skew{row}_0")
        others = [late(columns, value, f"skew{row}_{n}") for n, value in enumerate(window[row][1:], 1)]
        if self._arch.clock_gating:
            depthwise = late(m, self.activations.depthwise, f"depthwise{row}")
            others = [named(m, Mux(depthwise, value, first), f"row{row}_factor") for value in others]
        return [first, *others]
