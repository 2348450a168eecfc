"""The machine IR: instructions with addresses, before they are ordered and given events."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from tilewright.isa.binary.encoding import Instruction, Patch
from tilewright.isa.binary.program import Origin
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import InstructionSpec
from tilewright.isa.pto.ir import Op, Type, dense_strides


@dataclass(frozen=True)
class Place:
    """Where a tile's elements lie: in the scratchpad, or in `segment` if that is given. Strides are bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    segment: int | None = None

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

    def broadcast(self, shape: tuple[int, ...]) -> "Place":
        strides = tuple(0 if length == 1 else s for length, s in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=strides)


@dataclass(frozen=True)
class Span:
    """Bytes of the scratchpad, or of `segment` if that is given."""

    segment: int | None
    start: int
    stop: int
    writes: bool


@dataclass(frozen=True)
class Marker:
    """Stands between runs of instructions for the tile operation `op` of control."""

    op: Op
    origin: Origin


@dataclass(frozen=True)
class MachineOp:
    """An instruction with all its fields.

    `patches` adds a register to each of those fields, and `spans` is all that it may then touch besides.
    It `follows` another instruction whatever they touch.
    """

    spec: InstructionSpec
    fields: Mapping[str, int]
    origin: Origin
    stage: int
    patches: tuple[tuple[str, int], ...] = ()
    spans: tuple[Span, ...] = ()
    follows: "MachineOp | None" = field(default=None, compare=False, repr=False)

    @cached_property
    def places(self) -> Mapping[str, Footprint]:
        return footprints(self.spec, self.fields)

    def instruction(self, wait: Iterable[str] = (), signal: Iterable[str] = ()) -> Instruction:
        patches = tuple(
            Patch(register, self.spec.fields[name].at, self.spec.fields[name].bits)
            for name, register in self.patches
        )
        return Instruction(self.spec.name, self.fields, frozenset(wait), frozenset(signal), patches)
