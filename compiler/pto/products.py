"""Integer matrix products of up to 16 bits, on an array that multiplies bytes."""

from functools import reduce
from itertools import product

from tilewright.compiler.pto.emitter import Emitter
from tilewright.compiler.pto.integers import cast
from tilewright.compiler.quantized.matrix import Arithmetic, matmul
from tilewright.compiler.quantized.scaling import rescale
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Value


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
