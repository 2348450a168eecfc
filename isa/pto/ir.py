"""The compiler's frozen IR: primitives on tensors, then on tiles. See `docs/primitives.md`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tilewright.isa.binary.program import HostStep, Layer, TensorInfo
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.syntax import Location


@dataclass(frozen=True)
class Type:
    """A tensor is dense and row major; a tile has a shape and no layout."""

    shape: tuple[int, ...]
    dtype: str
    kind: Literal["tensor", "tile"] = "tensor"

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * item_bytes(self.dtype)


@dataclass(frozen=True)
class Value:
    name: str
    type: Type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> str:
        return self.type.dtype


@dataclass(frozen=True)
class Region:
    """Elements `offset + index . strides` of a tensor, for every index in `shape`."""

    tensor: Value
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Op:
    """An operation with operands by role. Attributes are numbers, strings, bytes or tuples of them.

    `layer` indexes `Function.layers`. `holds` says which part of a source tensor a tile is; only
    verification reads it. `at` is its place in a PTO program.
    """

    name: str
    results: tuple[Value, ...]
    operands: Mapping[str, Value] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    layer: int = 0
    holds: Region | None = None
    at: Location | None = None

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only


@dataclass(frozen=True, eq=False)
class Function:
    """An SSA program, with markers for its loops and choices. `constants` gives the data of the values
    that no operation makes. `alignments` has the bytes that a tensor's address should be a multiple of.

    `input_labels` and `output_labels` are the names that users know, in the same order.
    """

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    ops: tuple[Op, ...]
    constants: Mapping[str, Array] = field(default_factory=dict)
    layers: tuple[Layer, ...] = ()
    input_labels: tuple[str, ...] = ()
    output_labels: tuple[str, ...] = ()
    alignments: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Moving:
    """A run-time scalar: `constant`, plus each loop's counter times its factor, plus the operand `at`."""

    constant: int = 0
    steps: tuple[tuple[str, int], ...] = ()


def tensor_info(value: Value, label: str = "") -> TensorInfo:
    return TensorInfo(value.name, value.shape, value.dtype, label)


def labelled(values: tuple[Value, ...], labels: tuple[str, ...]) -> tuple[TensorInfo, ...]:
    return tuple(map(tensor_info, values, labels or [value.name for value in values]))


def host_step(op: Op) -> HostStep:
    attributes = dict(op.attributes)
    kind, payload = attributes.pop("kind"), attributes.pop("payload", b"")
    inputs, outputs = (tuple(map(tensor_info, values)) for values in (op.operands.values(), op.results))
    return HostStep(kind, op.layer, inputs, outputs, attributes, payload)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Row-major strides, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
