"""Matrix products of tiles."""

from tilewright.compiler.pto.emitter import Emitter, NeedsHost
from tilewright.compiler.pto.integers import cast
from tilewright.compiler.pto.post_process import post_process
from tilewright.compiler.pto.products import integer_product
from tilewright.compiler.pto.rule import Operands, Rule
from tilewright.compiler.quantized.layout import with_rank
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.post_process import STAGE_BITS
from tilewright.isa.pto.signatures.tile_matrix import MATRIX_NAMES
from tilewright.isa.pto.typed import FLOATS, Op


def _product(e: Emitter, op: Op, operands: Operands) -> Value:
    a, b, kind = operands["a"], operands["b"], op.result.type
    if a.dtype in FLOATS or kind.dtype in FLOATS:
        raise NeedsHost("the machine has no floats")
    if (planes := item_bytes(a.dtype) * item_bytes(b.dtype)) > 1:
        e.note("lowering", f"expansion into {planes} products of bytes")
    bias = e.reshape(cast(e, operands["bias"], "i32"), kind.shape[1:]) if "bias" in operands else None
    sums = e.reshape(integer_product(e, with_rank(e, a, 3), with_rank(e, b, 3), bias), kind.shape)
    if "c" in operands:
        e.note("lowering", "expansion into a product and a sum")
        sums = e.elementwise("add", sums, cast(e, operands["c"], "i32"))
    if kind.dtype in STAGE_BITS or op.attributes["relu"]:
        e.note("lowering", "expansion of the post-process on the vector unit")
    return post_process(e, sums, op.attributes, kind.dtype)


RULES: dict[str, Rule] = dict.fromkeys(MATRIX_NAMES, _product)
