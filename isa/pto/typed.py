"""A verified PTO program: its dimensions are bound, so every shape is known."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from tilewright.isa import dtypes
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.scalars import Number
from tilewright.isa.pto.syntax import NOWHERE, Location

Kind = Literal["tensor", "tile", "segment"]

SIGNED, UNSIGNED = ("i8", "i16", "i32"), ("u8", "u16", "u32")
FLOATS = dtypes.FLOATS
INTEGERS = (*SIGNED, *UNSIGNED)
NUMBERS = (*INTEGERS, *FLOATS)
#: `raw` is a byte that only moves, and `pred` a byte that is 0 or 1. The last two are for host steps.
ELEMENT_TYPES = (*NUMBERS, "raw", "pred", "i64", "bool")
LAYOUTS = ("row", "col", "nchw", "nhwc", "nc1hwc0", "nz", "zn")


@dataclass(frozen=True, slots=True)
class Type:
    """A tile's `shape` is its valid region. If it has room beyond that, `physical` says how much.

    `pad` is the value of that room, or None if it is undefined. Whatever the `layout`, a value is held as a
    dense array of `shape`; `layouts.py` says how it is stored at the program's edges.
    """

    kind: Kind
    dtype: str
    shape: tuple[int, ...]
    layout: str = "row"
    physical: tuple[int, ...] | None = None
    pad: int | float | None = None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * item_bytes(self.dtype)

    def __str__(self) -> str:
        text = f"{self.kind}<{self.dtype}{list(self.physical or self.shape)}"
        text += f", valid={list(self.shape)}" if self.physical else ""
        text += f", layout={self.layout}" if self.layout != "row" else ""
        return text + (f", pad={self.pad}>" if self.physical and self.pad is not None else ">")


SCALAR = Type("tensor", "i32", (1,))


@dataclass(frozen=True, slots=True)
class Value:
    """`name` is unique in the program, and `written` is the name in its source."""

    name: str
    type: Type
    written: str


@dataclass(frozen=True, slots=True)
class Limit:
    """A scalar that must lie from `low` to `high` when the operation runs."""

    number: Number
    low: int
    high: int
    problem: str


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    parameters: tuple[Value, ...]
    ops: tuple["Op", ...]
    yields: tuple[Value, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    """Attributes have their defaults filled in; a `Scalar` among them is known only at run time.

    | Name | Attributes | Blocks |
    | `loop` | `count`; `counter` names the atom that counts from 0. Its operands are carried | The body |
    | `if` | `condition` | Then and else |
    | `fused` | | The body |
    | `scalar` | `value`, which its result holds | |
    | `let` | `name` and `value`; it has no effect | |
    """

    name: str
    results: tuple[Value, ...] = ()
    operands: Mapping[str, Value] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    at: Location = NOWHERE
    limits: tuple[Limit, ...] = ()
    blocks: tuple[Block, ...] = ()

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only


@dataclass(frozen=True)
class Port:
    """An input or an output, with the `label` that users know."""

    label: str
    value: Value
    at: Location = NOWHERE


@dataclass(frozen=True, eq=False)
class Checked:
    """A segment among the `outputs` gives its last contents; one that is no input starts as zeros.

    `needs_zeros` names the segments whose zeros might be seen.
    """

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    ops: tuple[Op, ...]
    dims: Mapping[str, int]
    needs_zeros: frozenset[str] = frozenset()

    @property
    def observed(self) -> list[Value]:
        """What `verify` compares besides the outputs: all values outside any body."""
        return [value for op in self.ops for value in op.results if value.type.kind != "segment"]


def walk(ops: Sequence[Op]) -> Iterator[Op]:
    """Each operation, followed by those within it."""
    for op in ops:
        yield op
        for block in op.blocks:
            yield from walk(block.ops)
