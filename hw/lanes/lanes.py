"""Identical lanes side by side."""

from collections.abc import Mapping, Sequence
from functools import cache

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.lanes.lane import Lane
from tilewright.hw.lanes.narrowing import narrowed
from tilewright.hw.lanes.operators import combinational
from tilewright.hw.parts.clocks import gated
from tilewright.hw.parts.elements import ELEMENT_BITS
from tilewright.hw.parts.logic import any_of, registered
from tilewright.isa import pipeline
from tilewright.isa.spec.expression import Expr


class Lanes(wiring.Component):
    """Gives, in each of `count` lanes, the low 32 bits of the expression that the one-hot `select` names.

    An item takes that expression's `pipeline.latency`, counted in cycles with `enable`; one item a cycle.
    `tag` travels with it. `select` and `fields` must hold from the cycle before the first item enters
    until the last has left. `widths` may give fewer lanes to some expressions. If it `gates` its clock,
    the register `awake` must be set for as long.
    """

    def __init__(
        self,
        exprs: Sequence[Expr],
        *,
        count: int,
        operands: Mapping[str, ShapeLike],
        fields: data.StructLayout,
        tag: ShapeLike,
        roundings: Mapping[str, int],
        widths: Sequence[int] = (),
        gates: bool = False,
    ) -> None:
        self._widths = widths or [count] * len(exprs)
        self._exprs, self._operands, self._roundings = list(map(narrowed, exprs)), tuple(operands), roundings
        inputs = wiring.Signature({name: Out(shape).array(count) for name, shape in operands.items()})
        super().__init__(
            {
                "enable": In(1),
                "select": In(len(exprs)),
                "fields": In(fields),
                "valid": In(1),
                "tag": In(tag),
                "operands": In(inputs),
                "result_valid": Out(1),
                "result_tag": Out(tag),
                "results": Out(ELEMENT_BITS).array(count),
                **({"awake": In(1)} if gates else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()

        @cache
        def uniform(expr: Expr) -> Value:
            value = combinational(m, expr, {name: self.fields[name] for name in expr.variables})
            return registered(m, value, f"uniform_{expr.op}") if expr.args else value

        datapath = gated(m, "datapath", getattr(self, "awake", None))
        for index, result in enumerate(self.results):
            operands = {name: getattr(self.operands, name)[index] for name in self._operands}
            lane = Lane(
                datapath,
                f"lane{index}",
                operands=operands,
                uniform=uniform,
                roundings=self._roundings,
                enable=self.enable,
            )
            own = [number for number, width in enumerate(self._widths) if index < width]
            m.d.comb += result.eq(lane.build([self._exprs[i] for i in own], [self.select[i] for i in own]))
        self._carry_tags(m)
        return m

    def _carry_tags(self, m: Module) -> None:
        """A tag joins one shared line as far from its end as its expression takes, and so leaves no trail."""
        latencies = [pipeline.latency(expr, self._operands) for expr in self._exprs]
        incoming = Cat(self.valid, self.tag)
        carried = Const(0, len(incoming))
        for remaining in range(max(latencies, default=0), -1, -1):
            if joining := [
                bit for bit, cycles in zip(self.select, latencies, strict=True) if cycles == remaining
            ]:
                carried = Mux(any_of(joining), incoming, carried)
            if remaining:
                stage = Signal(len(incoming), name=f"tag_{remaining}")
                m.d.sync += stage.eq(Mux(self.enable, carried, stage))
                carried = stage
        m.d.comb += Cat(self.result_valid, self.result_tag).eq(carried)
