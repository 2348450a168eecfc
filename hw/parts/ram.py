"""A memory in the form that maps to block RAM with no logic around it."""

from amaranth import Module, Signal, Value
from amaranth.lib.memory import Memory

from tilewright.hw.parts.logic import registered


class BlockRam:
    """One write port and one read port of latency 1, added to `m`.

    Reading a row in the cycle that writes it gives an unspecified value.
    """

    def __init__(self, m: Module, name: str, *, width: int, depth: int) -> None:
        self._m, self._name = m, name
        attrs = {"no_rw_check": 1, "ram_style": "block"}
        m.submodules[name] = self._memory = Memory(shape=width, depth=depth, init=[], attrs=attrs)

    def write(self, row: Value, value: Value, *, enable: Value) -> None:
        port = self._memory.write_port()
        self._m.d.comb += [port.addr.eq(row), port.data.eq(value), port.en.eq(enable)]

    def read(self, row: Value, *, enable: Value) -> Signal:
        """The row's value, held until the next read."""
        # Yosys heeds `no_rw_check` only when it merges the register into the port itself.
        port = self._memory.read_port(domain="comb")
        self._m.d.comb += port.addr.eq(row)
        return registered(self._m, port.data, f"{self._name}_out", enable=enable)
