"""ONNX's three recurrent cells, over floats or over fixed-point numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.sequences import split_gates
from tilewright.isa.pto.ir import Value

Function = Callable[[Value], Value]


class Numbers(Protocol):
    def add(self, a: Value, b: Value) -> Value: ...

    def multiply(self, a: Value, b: Value) -> Value: ...

    def complement(self, x: Value) -> Value:
        """One less `x`."""

    def clip(self, x: Value, limit: float) -> Value: ...


@dataclass(frozen=True)
class Cell:
    """A step takes the input's products for all gates and the states, and gives the next states.

    `product` makes the function that multiplies the hidden state by the weights of a range of gates.
    """

    e: Emitter
    numbers: Numbers
    activations: Sequence[Function]
    product: Callable[[range], Function]
    limit: float = math.inf

    def rnn(self) -> Callable[[Value, Sequence[Value]], list[Value]]:
        product = self.product(range(1))
        return lambda x, states: [self._gate(0, self.numbers.add(product(states[0]), x))]

    def gru(self, linear_before_reset: bool) -> Callable[[Value, Sequence[Value]], list[Value]]:
        """The gates are update, reset and candidate."""
        e, n = self.e, self.numbers
        of_gates, of_candidate = self.product(range(2)), self.product(range(2, 3))

        def step(x: Value, states: Sequence[Value]) -> list[Value]:
            (h,), width = states, states[0].shape[-1]
            first, last = split_gates(e, x, [2 * width, width])
            update, reset = split_gates(e, self._gate(0, n.add(of_gates(h), first)), [width] * 2)
            if linear_before_reset:
                past = n.multiply(of_candidate(h), reset)
            else:
                past = of_candidate(n.multiply(reset, h))
            candidate = self._gate(1, n.add(past, last))
            return [n.add(n.multiply(n.complement(update), candidate), n.multiply(update, h))]

        return step

    def lstm(
        self, peepholes: Sequence[Value], coupled: bool
    ) -> Callable[[Value, Sequence[Value]], list[Value]]:
        """The gates are input, output, forget and cell. If `coupled`, it forgets as much as it takes in."""
        e, n, product = self.e, self.numbers, self.product(range(4))

        def step(x: Value, states: Sequence[Value]) -> list[Value]:
            (h, c), width = states, states[0].shape[-1]
            first, last = split_gates(e, n.add(product(h), x), [3 * width, width])
            parts = split_gates(e, first if peepholes else self._gate(0, first), [width] * 3)

            def gate(at: int, c: Value) -> Value:
                return (
                    self._gate(0, n.add(parts[at], n.multiply(c, peepholes[at]))) if peepholes else parts[at]
                )

            taken = gate(0, c)
            kept = n.complement(taken) if coupled else gate(2, c)
            c = n.add(n.multiply(self._gate(1, last), taken), n.multiply(kept, c))
            return [n.multiply(self.activations[2](c), gate(1, c)), c]

        return step

    def _gate(self, activation: int, x: Value) -> Value:
        return self.activations[activation](x if self.limit == math.inf else self.numbers.clip(x, self.limit))
