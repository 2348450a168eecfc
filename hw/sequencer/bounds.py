"""Checks an instruction's accesses against the ends of their memories."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.bus import ADDRESS_BITS
from tilewright.hw.decoder import Decoder, build, circuit_key, shape_of
from tilewright.hw.parts.logic import delay_line, one_hot_select
from tilewright.hw.sequencer.instruction import longest_instruction
from tilewright.isa.machine import WORD_BITS, Access, InstructionSpec, Machine
from tilewright.isa.spec.expression import Expr, const


@dataclass
class _Step:
    """One `(count - 1) * stride` of an access that `specs` share. The step that `closes` it comes last."""

    access: Access
    count: Expr
    stride: Expr
    closes: bool
    specs: list[InstructionSpec] = field(default_factory=list)


def _steps(machine: Machine) -> list[_Step]:
    shared: dict[Hashable, list[_Step]] = {}
    for spec in machine.instructions.values():
        for access in spec.accesses:
            parts = access.base, access.size, access.when, *(part for dim in access.dims for part in dim)
            writes_outside = access.space == "external" and access.writes
            key = access.space, writes_outside, tuple(circuit_key(spec, part) for part in parts)
            # The closing step is never skipped, so it takes the dimension least likely to be trivial.
            innermost, *others = access.dims or [(const(1), const(0))]
            steps = [*(_Step(access, *dim, closes=False) for dim in others), _Step(access, *innermost, True)]
            for step in shared.setdefault(key, steps):
                step.specs.append(spec)
    return [step for steps in shared.values() for step in steps]


class BoundsChecker(wiring.Component):
    """Finds where each access ends, with one multiplier, and compares that with the end of its memory.

    An access whose condition holds takes one step, and one more for each dimension after its first whose
    count is not 1. `busy` lasts for `steps + 3` cycles after `start`; then the verdicts hold. An
    instruction without accesses is never busy. The inputs must hold throughout.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        super().__init__(
            {
                "kind": In(len(machine.instructions)),
                "words": In(WORD_BITS).array(longest_instruction(machine)),
                "segment_length": In(ADDRESS_BITS),
                "segment_writable": In(1),
                "start": In(1),
                "busy": Out(1),
                "beyond_sram": Out(1),
                "beyond_segment": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arch, steps = self._machine.arch, _steps(self._machine)
        decoder = Decoder(self._machine, self.kind, self.words)
        if not steps:
            return m

        def is_needed(step: _Step) -> Value:
            fields = decoder.fields(step.specs[0])
            needed = decoder.is_any(step.specs) & build(step.access.when, fields).bool()
            return needed if step.closes else needed & (build(step.count, fields) != 1)

        pending, current = Signal(len(steps)), Signal(len(steps))
        m.d.comb += current.eq(pending & -pending)
        with m.If(self.start):
            m.d.sync += pending.eq(Cat(is_needed(step) for step in steps))
        with m.Else():
            m.d.sync += pending.eq(pending & ~current)

        def is_current(wanted: Callable[[_Step], bool]) -> Value:
            return (current & sum(1 << index for index, step in enumerate(steps) if wanted(step))).any()

        def operand(name: str, part: Callable[[_Step], Expr | None]) -> Signal:
            """A register that takes this part of the current step."""
            circuits: dict[Hashable, tuple[Expr, _Step]] = {}
            masks: dict[Hashable, int] = {}
            for index, step in enumerate(steps):
                if (expr := part(step)) is not None:
                    key = circuit_key(step.specs[0], expr)
                    circuits[key], masks[key] = (expr, step), masks.get(key, 0) | 1 << index
            exprs = [expr for expr, _ in circuits.values()]
            shape = shape_of(min(e.low for e in exprs), max(e.high for e in exprs))
            register = Signal(shape, name=name, reset_less=True)
            m.d.sync += register.eq(
                one_hot_select(
                    ((current & masks[key]).any(), build(expr, decoder.fields(step.specs[0])))
                    for key, (expr, step) in circuits.items()
                )
            )
            return register

        def delayed(name: str, value: Value) -> list[Value]:
            """The value that goes with the operands, with the product and with the sum."""
            return delay_line(m, value, 3, name, reset=True)[1:]

        count, stride = operand("count", lambda s: s.count), operand("stride", lambda s: s.stride)
        base = operand("base", lambda s: s.access.base if s.closes else None)
        size = operand("size", lambda s: s.access.size if s.closes else None)
        valid = delayed("valid", pending.any())
        closes = delayed("closes", is_current(lambda s: s.closes))
        external = delayed("external", is_current(lambda s: s.access.space == "external"))
        accumulator = delayed("accumulator", is_current(lambda s: s.access.space == "accumulator"))
        writes = delayed("writes", is_current(lambda s: s.access.writes))

        repeats = Signal(shape_of(min(s.count.low for s in steps) - 1, max(s.count.high for s in steps) - 1))
        product = Signal((repeats * stride).shape(), reset_less=True)
        first_end = Signal((base + size).shape(), reset_less=True)
        m.d.comb += repeats.eq(count - 1)
        m.d.sync += [product.eq(repeats * stride), first_end.eq(Mux(closes[0], base + size, 0))]

        # Wide enough for the longest access, so that no overflow can hide.
        term = product + first_end
        most_terms = max(len(step.access.dims) for step in steps)
        end = Signal((term << most_terms.bit_length()).shape(), reset_less=True)
        m.d.sync += end.eq(term + Mux(valid[2] & ~closes[2], end, 0))

        with m.If(self.start):
            m.d.sync += [self.beyond_sram.eq(0), self.beyond_segment.eq(0)]
        with m.Elif(closes[2] & external[2]):
            with m.If((end > self.segment_length) | writes[2] & ~self.segment_writable):
                m.d.sync += self.beyond_segment.eq(1)
        with m.Elif(closes[2] & (end > Mux(accumulator[2], arch.accumulator_rows, arch.sram_bytes))):
            m.d.sync += self.beyond_sram.eq(1)

        has_accesses = decoder.is_any(spec for spec in decoder.specs() if spec.accesses)
        m.d.sync += self.busy.eq(self.start & has_accesses | pending.any() | valid[0] | valid[1])
        return m
