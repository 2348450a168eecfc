"""Walks an instruction's elements and fetches them."""

from dataclasses import dataclass

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from tilewright.hw.parts.commands import optional_field
from tilewright.hw.parts.elements import ELEMENT_BITS, unpack, wrap_to
from tilewright.hw.parts.fifo import Fifo
from tilewright.hw.parts.logic import named, registered
from tilewright.hw.parts.loops import loop_nest, strided
from tilewright.hw.reader import Reader
from tilewright.hw.vector.plan import STEP, Operand, Plan
from tilewright.isa.pipeline import READER_DEPTH

#: Holds any element, signed or not.
OPERAND = signed(ELEMENT_BITS + 1)


@dataclass(frozen=True)
class Operands:
    """One step's elements, in registers."""

    valid: Value
    step: data.View
    a: list[Value]
    b: list[Value]
    #: The line of `a`, as it came.
    line: Value


def fetch_operands(
    m: Module,
    command: data.View,
    plan: Plan,
    a: Reader,
    b: Reader,
    *,
    lanes: int,
    start: Value,
    advance: Value,
) -> Operands:
    """One step a cycle from the cycle after `start`; a step's operands follow a reader's latency plus 1."""
    m.submodules.steps = steps = Fifo(STEP, READER_DEPTH)
    _request(m, command, plan, a, b, steps, start)

    step = steps.o.payload
    arrived = (a.response.valid | ~plan.a.read) & (b.response.valid | ~plan.b.read)
    takes = named(m, steps.o.valid & arrived & advance, "takes")
    m.d.comb += steps.o.ready.eq(takes)
    valid = Signal(name="operands_valid")
    m.d.sync += valid.eq(takes | valid & ~advance)

    def elements(name: str, operand: Operand, reader: Reader, immediate: Value | None) -> list[Value]:
        # A splat's line stays at the head of its reader until the row ends.
        with m.If(operand.read):
            m.d.comb += reader.response.ready.eq(takes & (step.ends_row | ~operand.splat))
        line = reader.response.payload.data
        common, use_common = line[:ELEMENT_BITS], operand.splat
        if immediate is not None:
            common = named(m, Mux(operand.read, common, immediate), f"{name}_common", ELEMENT_BITS)
            use_common = operand.splat | ~operand.read
        values = []
        for lane in range(lanes):
            raw = Mux(use_common, common, unpack(line, lane, operand.dtype.size)) if lane else common
            value = wrap_to(named(m, raw, f"{name}{lane}_raw", ELEMENT_BITS), operand.dtype)
            values.append(registered(m, value, f"{name}{lane}", OPERAND, enable=takes))
        return values

    return Operands(
        valid=valid,
        step=registered(m, step, "operands_step", enable=takes),
        a=elements("a", plan.a, a, None),
        b=elements("b", plan.b, b, optional_field(command, "imm")),
        line=registered(m, a.response.payload.data, "a_line", enable=takes),
    )


def _request(
    m: Module, command: data.View, plan: Plan, a: Reader, b: Reader, steps: Fifo, start: Value
) -> None:
    running, starts_row = Signal(), Signal(init=1)
    wants_a, wants_b = (operand.read & (starts_row | ~operand.splat) for operand in (plan.a, plan.b))
    room = steps.i.ready & (a.request.ready | ~wants_a) & (b.request.ready | ~wants_b)
    issues = named(m, running & room, "issues")

    counts = {"k0": plan.k0, "k1": plan.k1, "n0": plan.steps_in_row, "n1": command.n1, "n2": command.n2}
    lasts = loop_nest(m, counts, step=issues)
    with m.If(start):
        m.d.sync += running.eq(1)
    with m.If(issues):
        m.d.sync += [running.eq(~Cat(lasts).all()), starts_row.eq(Cat(lasts[:3]).all())]
    m.d.comb += [steps.i.valid.eq(issues), steps.i.payload.eq(Cat(lasts[0] & lasts[1], *lasts[2:]))]

    def request(name: str, operand: Operand, reader: Reader, wanted: Value, window: list[Value]) -> None:
        strides = [
            *window,
            operand.step_bytes,
            *(optional_field(command, f"{name}{level}") for level in (1, 2)),
        ]
        address = strided(
            m,
            f"{name}_address",
            len(reader.port.address),
            base=optional_field(command, name),
            strides=strides,
            lasts=lasts[-len(strides) :],
            start=start,
            step=issues,
        )
        m.d.comb += [reader.request.valid.eq(issues & wanted), reader.request.payload.address.eq(address)]

    request("a", plan.a, a, wants_a, [optional_field(command, "ak0"), optional_field(command, "ak1")])
    request("b", plan.b, b, wants_b, [])
