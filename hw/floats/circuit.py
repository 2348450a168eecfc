"""What the float operators are built with."""

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.hdl import ShapeLike, ValueLike

from tilewright.hw.parts.logic import named, registered


class Circuit:
    """Adds logic to `m`. If it is `pipelined`, each `stage` is a row of registers that move with `enable`."""

    def __init__(self, m: Module, name: str, *, pipelined: bool = False, enable: Value | None = None) -> None:
        self._m, self._name, self._pipelined, self._enable = m, name, pipelined, enable
        self.stages = 0

    def wire(self, value: ValueLike, name: str, shape: ShapeLike | None = None) -> Value:
        return named(self._m, value, f"{self._name}_{name}", shape)

    def stage(self, **values: Value) -> list[Value]:
        self.stages += 1
        if not self._pipelined:
            return [self.wire(value, name) for name, value in values.items()]
        return [
            registered(self._m, value, f"{self._name}_{name}_{self.stages}", enable=self._enable)
            for name, value in values.items()
        ]

    def normalise(self, value: Value) -> tuple[Value, Value]:
        """Shifts left until the top bit is set, and says how far."""
        amount: list[Value] = []
        for bits in shift_steps(value):
            amount.insert(0, self.wire(~value[-bits:].any(), f"empty_{bits}"))
            value = self.wire(Mux(amount[0], shifted_left(value, bits), value), f"normal_{bits}")
        return value, Cat(amount)

    def shift_right(self, value: Value, distance: Value) -> Value:
        """Whatever is lost sets the lowest bit."""
        bits = len(value).bit_length()
        distance = self.wire(Mux(distance[bits:].any(), (1 << bits) - 1, distance[:bits]), "distance", bits)
        lost = value & ~(Const(-1, len(value)) << distance)[: len(value)]
        return self.wire(value >> distance | lost.any(), "aligned", len(value))


def shift_steps(value: Value) -> list[int]:
    return [1 << power for power in reversed(range((len(value) - 1).bit_length()))]


def shifted_left(value: Value, bits: int) -> Value:
    return Cat(Const(0, bits), value[:-bits])
