"""What the semantics of an operation are given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Op, Type

#: Computes the results of a `host` operation.
Host = Callable[[Op, Sequence[Array]], Sequence[Array]]


class Fault(Exception):
    """The data makes an operation illegal. The message follows the operation's name."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(problem)
        self.hint = hint


@dataclass(frozen=True)
class Call:
    """`call["a"]` is an operand's valid region, or a segment's memory, which only `into` may change.

    Scalars among the `attributes` have their values.
    """

    op: Op
    operands: Mapping[str, Array]
    attributes: Mapping[str, Any]
    host: Host | None = None

    def __getitem__(self, role: str) -> Array:
        return self.operands[role]

    @property
    def type(self) -> Type:
        """That of the first result."""
        return self.op.results[0].type

    def wrapped(self, value: ArrayLike) -> Array:
        """Integers cut, or floats rounded, to the first result's type."""
        return np.asarray(value).astype(DTYPES[self.type.dtype])


Semantics = Callable[[Call], Array | tuple[Array, ...]]
