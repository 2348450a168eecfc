"""Runs a recurrent cell over a sequence, in a hardware loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tilewright.compiler.library.control import repeat
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.quantized import layout
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number, weighted_sum

#: From a step's number, its inputs and the states to the next states. The first of those is the output.
Cell = Callable[[Number, Sequence[Value], Sequence[Value]], Sequence[Value]]


@dataclass(frozen=True)
class Steps:
    """A sequence has `count * batch` rows: by step and then by batch if `time_major`, or the other way."""

    count: int
    batch: int
    time_major: bool = True
    reverse: bool = False

    def place(self, step: Number, width: int) -> tuple[Number, tuple[int, int, int]]:
        """The offset and strides of one step's rows."""
        between, apart = (self.batch, 1) if self.time_major else (1, self.count)
        return weighted_sum((step, between * width)), (0, apart * width, 1)


def scan(
    e: Emitter, steps: Steps, sequences: Sequence[Value], states: Sequence[Value], cell: Cell, dtype: str = ""
) -> tuple[Value, list[Value]]:
    """The outputs as a sequence of `dtype`, and the last states. All of one step is 1 x batch x width."""
    width = states[0].shape[-1]
    if steps.count == 1:
        lasts = list(cell(0, [e.reshape(x, (1, steps.batch, x.shape[-1])) for x in sequences], states))
        return lasts[0], lasts
    outputs = e.variable((1, steps.count * steps.batch, width), dtype or states[0].dtype)

    def body(index: Number, carried: Sequence[Value]) -> Sequence[Value]:
        step = weighted_sum((steps.count - 1, 1), (index, -1)) if steps.reverse else index
        inputs = [
            e.read(x, (1, steps.batch, x.shape[-1]), *steps.place(step, x.shape[-1])) for x in sequences
        ]
        nexts = cell(step, inputs, carried)
        e.write(nexts[0], outputs, *steps.place(step, width))
        return nexts

    lasts = repeat(e, steps.count, states, body)
    return e.settle(outputs), lasts


def as_rows(e: Emitter, x: Value) -> Value:
    """As the one matrix of a product."""
    return e.reshape(x, (1, math.prod(x.shape[:-1]), x.shape[-1]))


def split_gates(e: Emitter, x: Value, widths: Sequence[int]) -> list[Value]:
    bounds = pairwise(accumulate(widths, initial=0))
    return [layout.select_along(e, x, len(x.shape) - 1, range(*ends)) for ends in bounds]
