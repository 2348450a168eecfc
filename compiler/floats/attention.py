"""Attention, one block of queries and keys at a time, with a running softmax."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from tilewright.compiler.floats.elementwise import apply
from tilewright.compiler.floats.norms import row_sums
from tilewright.compiler.floats.products import blocks, matmul
from tilewright.compiler.floats.reductions import reduce
from tilewright.compiler.pto.emitter import Emitter
from tilewright.compiler.pto.tensor_forms import walk_of
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.float_order import KEY_BLOCK
from tilewright.isa.pto.ir import Value, dense_strides
from tilewright.isa.pto.scalars import Number, weighted_sum

_LOWEST = float(np.finfo(np.float32).min)
_FEWEST_ROWS = 16

Block = tuple[Number, int]


@dataclass(frozen=True)
class _Matrices:
    """A batch of matrices within `source`. An axis that broadcasts has the stride 0."""

    source: Value
    offset: Number
    strides: tuple[int, ...]

    @staticmethod
    def of(e: Emitter, x: Value, rank: int) -> "_Matrices":
        source, offset, strides = walk_of(e, x)
        own = [stride * (size > 1) for size, stride in zip(x.shape, strides, strict=True)]
        return _Matrices(source, offset, (*[0] * (rank - len(own)), *own))

    def at(self, index: Sequence[Number]) -> "_Matrices":
        offset = weighted_sum((self.offset, 1), *zip(index, self.strides, strict=False))
        return _Matrices(self.source, offset, self.strides[len(index) :])

    def transposed(self) -> "_Matrices":
        return replace(self, strides=self.strides[::-1])

    def read(self, e: Emitter, rows: Block, columns: Block) -> Value:
        offset = self.at([rows[0], columns[0]]).offset
        return e.read(self.source, (1, rows[1], columns[1]), offset, (0, *self.strides))

    def read_broadcasting(self, e: Emitter, rows: Block, columns: Block) -> Value:
        return self.read(
            e, *(b if step else (0, 1) for b, step in zip((rows, columns), self.strides, strict=True))
        )

    def copied(self, e: Emitter, rows: int, columns: int) -> "_Matrices":
        copy = e.variable((rows, columns), self.source.dtype)
        e.write(self.read(e, (0, rows), (0, columns)), copy)
        return _Matrices(copy, 0, (columns, 1))


def attention(
    e: Emitter, q: Value, k: Value, v: Value, scale: float, mask: Value | None = None, dtype: str = ""
) -> Value:
    """softmax(scale * q kT + mask) v, for [..., S, D], [..., T, D] and [..., T, Dv]. Batches broadcast."""
    given = [q, k, v, *([mask] if mask else [])]
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in given))
    (queries, depth), (keys, width) = q.shape[-2:], v.shape[-2:]
    operands = [_Matrices.of(e, x, len(batch) + 2) for x in given]
    result = e.variable((*batch, queries, width), dtype or q.dtype)
    rows = _query_rows(e, queries, keys, depth, width, item_bytes(v.dtype))
    with ExitStack() as loops:
        index = [loops.enter_context(e.loop(count)) if count > 1 else 0 for count in batch]
        head = _Head(
            e,
            *(x.at(index) for x in operands[:3]),
            operands[3].at(index) if mask else None,
            keys,
            depth,
            width,
            scale,
        )
        if queries > rows:
            head = head.with_own_keys()
        for block in blocks(e, queries, rows):
            offset = weighted_sum(*zip([*index, block[0]], dense_strides(result.shape), strict=False))
            e.write(head.attend(block, result.dtype), result, offset)
    return e.settle(result)


def _query_rows(e: Emitter, queries: int, keys: int, depth: int, width: int, size: int) -> int:
    """As many as a quarter of the scratchpad holds the work of. Rows are independent, so any gives the same."""
    row_bytes = min(keys, KEY_BLOCK) * (4 + size) + depth * size + 8 * width
    most = max(e.machine.arch.sram_bytes // 4 // row_bytes // _FEWEST_ROWS, 1) * _FEWEST_ROWS
    return min(most, queries)


@dataclass(frozen=True)
class _Head:
    e: Emitter
    q: _Matrices
    k: _Matrices
    v: _Matrices
    mask: _Matrices | None
    keys: int
    depth: int
    width: int
    scale: float

    def with_own_keys(self) -> "_Head":
        """Transposes the keys once for all queries. The copies stay in the scratchpad if they fit."""
        e = self.e
        k = _Matrices(self.k.transposed().read(e, (0, self.depth), (0, self.keys)), 0, (1, self.keys))
        return replace(self, k=k)

    def attend(self, rows: Block, dtype: str) -> Value:
        e = self.e
        q = self.q.read(e, rows, (0, self.depth))
        first = (0, min(self.keys, KEY_BLOCK))
        scores = self._scores(q, rows, first)
        # A finite floor, so that a block of masked keys gives zeros and not NaN.
        peak = apply(e, "fmax", reduce(e, "max", scores, [2]), _LOWEST)
        total, sums = self._weigh(scores, peak, first)
        if self.keys > KEY_BLOCK:
            peak, total, sums = (e.copy(x) for x in (peak, total, sums))
        for block in blocks(e, self.keys, KEY_BLOCK, KEY_BLOCK):
            scores = self._scores(q, rows, block)
            higher = apply(e, "fmax", reduce(e, "max", scores, [2]), peak)
            decay = apply(e, "fexp", apply(e, "fsub", peak, higher))
            e.write(higher, peak)
            for running, part in zip((total, sums), self._weigh(scores, higher, block), strict=True):
                e.write(apply(e, "fadd", apply(e, "fmul", running, decay), part), running)
        return apply(e, "fdiv", sums, total, dtype)

    def _scores(self, q: Value, rows: Block, keys: Block) -> Value:
        e = self.e
        mask = self.mask.read_broadcasting(e, rows, keys) if self.mask else None
        k = self.k.transposed().read(e, (0, self.depth), keys)
        if mask and self.scale == 1 and mask.shape[1:] == (1, keys[1]):
            return matmul(e, q, k, mask)
        scores = matmul(e, q, k)
        scores = scores if self.scale == 1 else apply(e, "fmul", scores, float(self.scale))
        return apply(e, "fadd", scores, mask) if mask else scores

    def _weigh(self, scores: Value, peak: Value, keys: Block) -> tuple[Value, Value]:
        """The sum of a block's weights, and of its weighted values."""
        e, dtype = self.e, self.v.source.dtype
        weights = apply(e, "fexp", apply(e, "fsub", scores, peak), None, dtype)
        total = reduce(e, "sum", weights, [2]) if dtype == "f32" else row_sums(e, weights)
        return total, matmul(e, weights, self.v.read(e, keys, (0, self.width)))
