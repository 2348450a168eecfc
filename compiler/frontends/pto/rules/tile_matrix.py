"""Matrix products of tiles."""

from tilewright.compiler.frontends.pto.post_process import post_process
from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.products import fits_array, matmul
from tilewright.compiler.library.integers import cast
from tilewright.compiler.library.products import integer_product
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.signatures.tile_matrix import MATRIX_NAMES
from tilewright.isa.pto.typed import FLOATS, Op


def _product(e: Emitter, op: Op, operands: Operands) -> Value:
    kind, given = op.result.type, op.attributes
    if kind.dtype in FLOATS or operands["a"].dtype in FLOATS:
        e.need_floats()
    sums = (_float_sums if operands["a"].dtype in FLOATS else _integer_sums)(e, operands, kind.shape)
    if given["scale"] is not None or given["shift"] or given["relu"]:
        e.note("lowering", "expansion of the post-process on the vector unit")
    return post_process(e, sums, given, kind.dtype)


def _integer_sums(e: Emitter, operands: Operands, shape: tuple[int, ...]) -> Value:
    a, b = operands["a"], operands["b"]
    if (planes := item_bytes(a.dtype) * item_bytes(b.dtype)) > 1:
        e.note("lowering", f"expansion into {planes} products of bytes")
    bias = e.reshape(cast(e, operands["bias"], "i32"), shape[1:]) if "bias" in operands else None
    sums = e.reshape(integer_product(e, with_rank(e, a, 3), with_rank(e, b, 3), bias), shape)
    if "c" not in operands:
        return sums
    e.note("lowering", "expansion into a product and a sum")
    return e.elementwise("add", sums, cast(e, operands["c"], "i32"))


def _float_sums(e: Emitter, operands: Operands, shape: tuple[int, ...]) -> Value:
    a, b = (with_rank(e, operands[role], 3) for role in "ab")
    if "c" in operands or not fits_array(a, b):
        e.note("lowering", "expansion into products and sums on the vector unit")
    return e.reshape(matmul(e, a, b, operands.get("bias"), start=operands.get("c")), shape)


RULES: dict[str, Rule] = dict.fromkeys(MATRIX_NAMES, _product)
