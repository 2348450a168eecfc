"""The machine IR: instructions with addresses, before they are ordered and given events."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tilewright.isa.binary.encoding import Instruction, Patch
from tilewright.isa.binary.program import Origin
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.footprint import footprints
from tilewright.isa.machine import InstructionSpec
from tilewright.isa.pto.ir import Op, Type, dense_strides
from tilewright.isa.pto.scalars import Terms
from tilewright.isa.pto.syntax import NOWHERE, Location


@dataclass(frozen=True)
class Placed(Origin):
    """An origin in a PTO program, with its place there."""

    at: Location = NOWHERE


@dataclass(frozen=True)
class Shift:
    """What the sequencer adds to a field. If that is an address, the bytes stay `within` a tensor's."""

    terms: Terms
    within: range = range(0)


@dataclass(frozen=True)
class Place:
    """Where a tile's elements lie: in the scratchpad, or in `segment` if that is given. Strides are bytes.

    A tile that lies at a run-time offset of its tensor has a `shift`.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    segment: int | None = None
    shift: Shift | None = None

    @classmethod
    def dense(cls, address: int, kind: Type, segment: int | None = None) -> "Place":
        size = item_bytes(kind.dtype)
        return cls(
            address, kind.shape, tuple(s * size for s in dense_strides(kind.shape)), kind.dtype, segment
        )

    def with_unit_axis(self, axis: int) -> "Place":
        shape, strides = (
            (*self.shape[:axis], 1, *self.shape[axis:]),
            (*self.strides[:axis], 0, *self.strides[axis:]),
        )
        return replace(self, shape=shape, strides=strides)

    def reshaped(self, shape: tuple[int, ...]) -> "Place":
        """It must be dense, unless only axes of size 1 come or go."""
        steps = [step for step in zip(self.shape, self.strides, strict=True) if step[0] > 1]
        if shape == self.shape:
            return self
        if [size for size, _ in steps] != [size for size in shape if size > 1]:
            steps = []
        strides, span = [], item_bytes(self.dtype)
        for size in reversed(shape):
            strides.append(steps.pop()[1] if steps and size > 1 else span)
            span = size * strides[-1]
        return replace(self, shape=shape, strides=tuple(reversed(strides)))

    def broadcast(self, shape: tuple[int, ...]) -> "Place":
        strides = tuple(0 if length == 1 else s for length, s in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=strides)


@dataclass(frozen=True)
class MachineOp:
    """An instruction with all its fields, to some of which `shifts` are added.

    It `follows` another instruction whatever they touch. The cores of one `stage` never conflict.
    """

    spec: InstructionSpec
    fields: Mapping[str, int]
    origin: Origin
    stage: int = 0
    shifts: Mapping[str, Shift] = field(default_factory=dict)
    follows: "MachineOp | None" = field(default=None, compare=False, repr=False)

    @cached_property
    def accesses(self) -> list[tuple[int | None, range, bool]]:
        """Each as its segment (None for the scratchpad), the bytes it may span, and whether it writes."""
        places, found = footprints(self.spec, self.fields), []
        for access in self.spec.accesses:
            if (place := places.get(access.name)) and place.space != "accumulator":
                shifted = [self.shifts[name].within for name in access.base.variables if name in self.shifts]
                span = shifted[0] if shifted else range(place.base, place.end)
                found.append(
                    (self.fields["segment"] if place.space == "external" else None, span, place.writes)
                )
        return found

    def instruction(
        self, wait: Iterable[str] = (), signal: Iterable[str] = (), patches: Iterable[tuple[str, int]] = ()
    ) -> Instruction:
        """`patches` adds a register to each of those fields."""
        words = tuple(
            Patch(register, self.spec.fields[name].at, self.spec.fields[name].bits)
            for name, register in patches
        )
        return Instruction(self.spec.name, self.fields, frozenset(wait), frozenset(signal), words)


@dataclass(frozen=True)
class Control:
    """A loop, a conditional, a check or a barrier, with the instructions of its bodies."""

    op: Op
    origin: Origin
    bodies: "Sequence[Sequence[Item]]" = ()


Item = MachineOp | Control


def each_item(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        for body in item.bodies if isinstance(item, Control) else ():
            yield from each_item(body)
