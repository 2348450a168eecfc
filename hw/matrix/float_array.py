"""The array's float half: an element for every two rows of the integer one, with the same timing."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.floats.arithmetic import add, product
from tilewright.hw.floats.circuit import Circuit
from tilewright.hw.floats.formats import pack
from tilewright.hw.matrix.halves import HALF, as_number, to_half, weights_in_half
from tilewright.hw.matrix.layouts import FACTOR, slot
from tilewright.hw.parts.logic import delay_line, registered
from tilewright.isa.machine import Architecture
from tilewright.isa.pipeline import PE_PRODUCT_LATENCY

#: Adding this changes no sum, not even a zero.
_MINUS_ZERO = 1 << 31


class FloatElement(wiring.Component):
    """Gives `above` plus the rounded product, or `above` alone where the activation is not `used`.

    The factors come `PE_PRODUCT_LATENCY` cycles before `above`, and `below_next` one cycle after it.
    """

    activation: In(HALF)
    used: In(1)
    weight: In(HALF)
    load: In(1)
    switch: In(1)
    above: In(32)
    below_next: Out(32)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        weight = registered(
            m, registered(m, self.weight, "shadow", enable=self.load), "held", enable=self.switch
        )
        c = Circuit(m, "pe", pipelined=True)
        rounded = pack(c, product(c, as_number(self.activation), as_number(weight)))
        term = delay_line(m, Mux(self.used, rounded, _MINUS_ZERO), PE_PRODUCT_LATENCY, "term")[-1]
        m.d.comb += self.below_next.eq(add(c, self.above, term))
        return m


class FloatArray(wiring.Component):
    """Takes a slot as `InputEdge` does, and weights and sums as `SystolicArray` does. It never stalls.

    An element of the line is used if its pass reaches it and both its bytes are present. A depthwise pass
    takes its elements from the edge's `window`.
    """

    def __init__(self, arch: Architecture) -> None:
        self._arch = arch
        super().__init__(
            {
                "valid": In(1),
                "slot": In(slot(arch)),
                "line": In(8 * arch.line_bytes),
                "window": In(FACTOR).array(arch.window_rows * arch.depthwise_floats, arch.cols),
                "load_row": In(arch.rows),
                "halves": In(HALF).array(weights_in_half(arch)),
                "switch": In(1),
                "top": In(32).array(arch.cols),
                "bottom_next": Out(32).array(arch.cols),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, arch = Module(), self._arch
        switches = delay_line(m, self.switch, 2 * arch.float_rows - 2, "switch", reset=True)
        sums = list(self.top)
        for row in range(arch.float_rows):
            for column, (activation, used) in enumerate(self._activations(m, row)):
                half, position = divmod(column, weights_in_half(arch))
                m.submodules[f"pe{row}_{column}"] = element = FloatElement()
                above = registered(m, sums[column], f"sum{row}_{column}") if row else sums[column]
                m.d.comb += [
                    element.activation.eq(activation),
                    element.used.eq(used),
                    element.weight.eq(self.halves[position]),
                    element.load.eq(self.load_row[2 * row + half]),
                    element.switch.eq(switches[2 * row]),
                    element.above.eq(above),
                ]
                sums[column] = element.below_next
        for column, output in enumerate(self.bottom_next):
            m.d.comb += output.eq(delay_line(m, sums[column], arch.rows % 2, f"odd_row{column}")[-1])
        return m

    def _activations(self, m: Module, row: int) -> list[tuple[Value, Value]]:
        """For each column, as late as the sums that it belongs to, and whether it is used."""
        common, control = self._activation(m, row), self.slot.control
        if row >= len(self.window):
            return [common] * self._arch.cols
        depthwise = delay_line(m, control.depthwise, 2 + 2 * row, f"depthwise{row}")[-1]
        is_bf16, own = delay_line(m, control.bf16, 2, f"window_bf16_{row}")[-1], []
        for column in range(self._arch.cols // 2):
            low, high = self.window[row][2 * column : 2 * column + 2]
            half = to_half(m, Cat(low[:8], high[:8]), is_bf16, f"tap{row}_{column}")
            late = delay_line(m, Cat(half, low[-1] & high[-1]), 2 * row, f"tap{row}_{column}")[-1]
            own.append((Mux(depthwise, late[:-1], common[0]), Mux(depthwise, late[-1], common[1])))
        return own + [common] * (self._arch.cols - len(own))

    def _activation(self, m: Module, row: int) -> tuple[Signal, Value]:
        control = self.slot.control
        bits = registered(m, self.line.word_select(row, 16), f"bits{row}", enable=self.valid & control.floats)
        is_bf16 = registered(m, control.bf16, f"bf16_{row}")
        used = (
            self.slot.present.word_select(row, 2).all()
            & (control.depth > 2 * row)
            & self.valid
            & control.floats
            & ~control.depthwise
        )
        half = to_half(m, bits, is_bf16, f"input{row}")
        return (
            delay_line(m, half, 1 + 2 * row, f"skew{row}")[-1],
            delay_line(m, used, 2 + 2 * row, f"used{row}")[-1],
        )
