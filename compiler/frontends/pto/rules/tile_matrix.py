"""Matrix products of tiles."""

from tilewright.compiler.frontends.pto.post_process import post_process
from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.frontends.pto.rules.tile_layout import transpose
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.products import fits_array, matmul
from tilewright.compiler.library.integers import cast
from tilewright.compiler.library.products import integer_product
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import FLOATS, Op, Value
from tilewright.isa.pto.signatures.tile_matrix import MATRIX_NAMES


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
    if a.shape[0] == 1 and operands.keys() == {"a", "b"} and (rows := transposed_load(e, b)):
        return e.reshape(_integer_sums(e, {"a": rows, "b": e.reshape(a, a.shape[::-1])}, shape[::-1]), shape)
    if (planes := item_bytes(a.dtype) * item_bytes(b.dtype)) > 1:
        e.note("lowering", f"expansion into {planes} products of bytes")
    bias = e.reshape(cast(e, operands["bias"], "i32"), shape[1:]) if "bias" in operands else None
    sums = e.reshape(integer_product(e, with_rank(e, a, 3), with_rank(e, b, 3), bias), shape)
    start = e.maker(operands["c"]) if "c" in operands else None
    if "c" not in operands or (start and start.name == "segment" and start.attributes["fill"] == 0):
        return sums
    e.note("lowering", "expansion into a product, and a sum that overlaps the next product")
    return e.elementwise("add", sums, cast(e, operands["c"], "i32"))


def _float_sums(e: Emitter, operands: Operands, shape: tuple[int, ...]) -> Value:
    if shape[0] == 1 and operands.keys() == {"a", "b"} and (rows := transposed_load(e, operands["b"])):
        column = e.reshape(operands["a"], operands["a"].shape[::-1])
        return e.reshape(_float_sums(e, {"a": rows, "b": column}, shape[::-1]), shape)
    a, b = (with_rank(e, operands[role], 3) for role in "ab")
    if "c" in operands or not fits_array(a, b):
        e.note("lowering", "expansion into products and sums on the vector unit")
    return e.reshape(matmul(e, a, b, operands.get("bias"), start=operands.get("c")), shape)


def transposed_load(e: Emitter, x: Value) -> Value | None:
    """The transpose of `x`, if that is what lies in rows. A row times `x` is that times a column."""
    load = e.maker(x)
    is_transposed = (
        load and load.name in ("read", "view") and load.attributes["strides"][0] == 1 < min(x.shape)
    )
    return transpose(e, x) if is_transposed else None


RULES: dict[str, Rule] = dict.fromkeys(MATRIX_NAMES, _product)
