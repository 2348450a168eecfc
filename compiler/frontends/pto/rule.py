"""What a lowering rule is given."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import cast
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.isa.pto import ir, typed
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.operations import LANE
from tilewright.isa.pto.registry import gather
from tilewright.isa.pto.scalars import Scalar
from tilewright.isa.pto.typed import Op

Operands = Mapping[str, ir.Value]
#: Gives each result in its valid shape. Where it raises `NeedsHost`, the interpreter runs the operation.
Rule = Callable[[Emitter, typed.Op, Operands], ir.Value | Sequence[ir.Value]]


@cache
def rules() -> Mapping[str, Rule]:
    return gather("tilewright.compiler.frontends.pto.rules", "RULES")


@cache
def copying() -> Mapping[str, bool]:
    """The operations that ask for their copies, so that those do not count as the compiler's."""
    return gather("tilewright.compiler.frontends.pto.rules", "COPIES")


def macs_of(op: typed.Op) -> int:
    """Those that are known before a run. A matrix operation's `infer` leaves its own in an attribute."""
    if not op.blocks:
        return int(op.attributes.get("macs") or 0) if op.name != "layer" else 0
    count = {"loop": op.attributes.get("count"), "fused": 1}.get(op.name)
    return count * block_macs(op.blocks[0]) if isinstance(count, int) else 0


def block_macs(block: typed.Block) -> int:
    return sum(map(macs_of, block.ops))


def lower_user_call(e: Emitter, op: Op, operands: Operands) -> Value:
    kind, given, operands = op.result.type, dict(op.attributes), dict(operands)
    instruction = given["instruction"]
    if isinstance(given.get("scalar"), Scalar):
        operands["b"] = cast(e, e.as_tensor(given.pop("scalar")), instruction.scalar_dtype(0))
    e.note("lowering", "direct")
    shape = kind.shape or (1,)
    aligned = {role: with_rank(e, value, len(shape)) for role, value in operands.items()}
    return e.reshape(e.emit_with(LANE, shape, kind.dtype, aligned, given), kind.shape)
