"""The lowering rule of an overlay's instructions."""

from tilewright.compiler.floats.elementwise import cast
from tilewright.compiler.pto.emitter import Emitter
from tilewright.compiler.pto.rule import Operands
from tilewright.compiler.quantized.layout import with_rank
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.operations import LANE
from tilewright.isa.pto.scalars import Scalar
from tilewright.isa.pto.typed import Op


def lower_user_call(e: Emitter, op: Op, operands: Operands) -> Value:
    kind, given, operands = op.result.type, dict(op.attributes), dict(operands)
    instruction = given["instruction"]
    if isinstance(given.get("scalar"), Scalar):
        operands["b"] = cast(e, e.as_tensor(given.pop("scalar")), instruction.scalar_dtype(0))
    e.note("lowering", "direct")
    shape = kind.shape or (1,)
    aligned = {role: with_rank(e, value, len(shape)) for role, value in operands.items()}
    return e.reshape(e.emit_with(LANE, shape, kind.dtype, aligned, given), kind.shape)
