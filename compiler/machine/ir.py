"""The machine IR: instructions with addresses, before they are ordered and given events."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import InstructionSpec
from tilewright.isa.program import Origin
from tilewright.isa.pto.ir import Type, dense_strides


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
class MachineOp:
    """An instruction with all its fields."""

    spec: InstructionSpec
    fields: Mapping[str, int]
    origin: Origin
    stage: int

    @cached_property
    def places(self) -> Mapping[str, Footprint]:
        return footprints(self.spec, self.fields)
