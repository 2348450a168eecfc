"""Reads blocks of a batch of matrices straight from the tensor that a view came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.tensor_forms import walk_of
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number, weighted_sum

#: A first index and a size.
Block = tuple[Number, int]


@dataclass(frozen=True)
class Matrices:
    """Elements `offset + index . strides` of `source`. An axis that broadcasts has the stride 0."""

    source: Value
    offset: Number
    strides: tuple[int, ...]

    @staticmethod
    def of(e: Emitter, x: Value, rank: int) -> "Matrices":
        source, offset, strides = walk_of(e, x)
        own = [stride * (size > 1) for size, stride in zip(x.shape, strides, strict=True)]
        return Matrices(source, offset, (*[0] * (rank - len(own)), *own))

    def at(self, index: Sequence[Number]) -> "Matrices":
        """With the leading axes fixed."""
        offset = weighted_sum((self.offset, 1), *zip(index, self.strides, strict=False))
        return Matrices(self.source, offset, self.strides[len(index) :])

    def transposed(self) -> "Matrices":
        return replace(self, strides=self.strides[::-1])

    def read(self, e: Emitter, rows: Block, columns: Block) -> Value:
        offset = self.at([rows[0], columns[0]]).offset
        return e.read(self.source, (1, rows[1], columns[1]), offset, (0, *self.strides))

    def read_once(self, e: Emitter, rows: Block, columns: Block) -> Value:
        """The same, but an axis that broadcasts has the size 1."""
        row_stride, column_stride = self.strides
        return self.read(e, rows if row_stride else (0, 1), columns if column_stride else (0, 1))
