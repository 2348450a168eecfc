"""Integer matrix products of factors that are wider than the bytes that the array multiplies."""

from functools import reduce
from itertools import product

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.integers import cast
from tilewright.compiler.library.quantized.matrix import Arithmetic, matmul
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.compiler.library.tensor_forms import fold_in_loops
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number, weighted_sum


def integer_product(e: Emitter, a: Value, b: Value, bias: Value | None = None) -> Value:
    """BxMxK by BxKxN, where either B may be 1, plus N values of `i32`. The `i32` result wraps."""
    terms = []
    for (x, x_shift), (w, w_shift) in product(_byte_planes(e, a), _byte_planes(e, b)):
        shift = x_shift + w_shift
        term = matmul(e, x, w, Arithmetic(bias=None if shift else bias))
        terms.append(e.elementwise("shl", term, shift) if shift else term)
    return reduce(lambda total, term: e.elementwise("add", total, term), terms)


def _byte_planes(e: Emitter, x: Value) -> list[tuple[Value, int]]:
    """Each with the shift that gives it its weight. Only the high byte has a sign."""
    if item_bytes(x.dtype) == 1:
        return [(x, 0)]
    return [(cast(e, x, "u8"), 0), (rescale(e, x, 1, 8, dtype=f"{x.dtype[0]}8"), 8)]


def matmul_by_outer_products(e: Emitter, x: Value, w: Value) -> Value:
    """32-bit factors are too wide for the array, so the vector unit adds up outer products."""
    (_, rows, depth), columns = x.shape, w.shape[2]

    def term(k: Number) -> Value:
        column = e.read(x, (x.shape[0], rows, 1), k, (rows * depth, depth, 1))
        row = e.read(w, (w.shape[0], 1, columns), weighted_sum((k, columns)), (depth * columns, columns, 1))
        return e.elementwise("mul", column, row)

    total = e.variable((max(x.shape[0], w.shape[0]), rows, columns), x.dtype, 0)
    return fold_in_loops(e, "add", total, [depth], term)
