"""The float operators of the expression language, as units."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from amaranth import Module, Value, signed
from amaranth.hdl import ShapeLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.floats import arithmetic, conversions
from tilewright.hw.floats.circuit import Circuit
from tilewright.isa.pipeline import FLOAT_LATENCY


class Operator(NamedTuple):
    build: Callable[..., Value]
    ports: Mapping[str, ShapeLike]
    result: ShapeLike = 32


OPERATORS: Mapping[str, Operator] = {
    "fadd": Operator(arithmetic.add, {"x": 32, "y": 32}),
    "fmul": Operator(arithmetic.multiply, {"x": 32, "y": 32}),
    "fdiv": Operator(arithmetic.divide, {"x": 32, "y": 32}),
    "fsqrt": Operator(arithmetic.square_root, {"x": 32}),
    "fwiden": Operator(conversions.widen, {"x": 32, "code": 3}),
    "fnarrow": Operator(conversions.narrow, {"x": 32, "code": 3, "mode": 3}),
    "ffloat": Operator(conversions.from_integer, {"x": signed(33), "mode": 3}),
    "fwhole": Operator(conversions.to_whole, {"x": 32, "mode": 3}, signed(34)),
}


class FloatUnit(wiring.Component):
    """One operator. Its latency is `pipeline.FLOAT_LATENCY`, in cycles with `enable`; one item a cycle."""

    def __init__(self, name: str) -> None:
        self._name, self._operator = name, OPERATORS[name]
        ports = {port: In(shape) for port, shape in self._operator.ports.items()}
        super().__init__({"enable": In(1), **ports, "result": Out(self._operator.result)})

    def elaborate(self, platform: object) -> Module:
        m, latency = Module(), FLOAT_LATENCY[self._name]
        c = Circuit(m, self._name, pipelined=True, enable=self.enable)
        ports = {port: getattr(self, port) for port in self._operator.ports}
        (result,) = c.stage(
            result=self._operator.build(c, *(c.stage(**ports) if latency > 1 else ports.values()))
        )
        assert c.stages == latency
        m.d.comb += self.result.eq(result)
        return m
