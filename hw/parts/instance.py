"""A component whose Verilog is written once and used many times."""

from amaranth import ClockSignal, Instance, ResetSignal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out


class Instantiated(wiring.Component):
    """The module `name`, which `verilog.convert` makes of a component with this signature."""

    def __init__(self, name: str, signature: wiring.Signature, reset: Value) -> None:
        self._name, self._reset = name, reset
        super().__init__(signature)

    def elaborate(self, platform: object) -> Instance:
        ports = [
            ("o" if member.flow == Out else "i", "__".join(map(str, path)), Value.cast(value))
            for path, member, value in self.signature.flatten(self)
        ]
        return Instance(
            self._name, ("i", "clk", ClockSignal()), ("i", "rst", ResetSignal() | self._reset), *ports
        )
