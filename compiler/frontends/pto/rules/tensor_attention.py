"""Attention, as a library kernel."""

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.attention import attention
from tilewright.isa.pto.float_order import KEY_BLOCK
from tilewright.isa.pto.ir import Op, Value


def _attention(e: Emitter, op: Op, operands: Operands) -> Value:
    e.need_floats()
    e.note("lowering", f"library, with a running softmax over blocks of {KEY_BLOCK} keys")
    q, k, v = (operands[role] for role in "qkv")
    return attention(e, q, k, v, op.attributes["scale"], operands.get("mask"))


RULES: dict[str, Rule] = {"attention": _attention}
# It reads its operands a block at a time by design.
COPIES = {"attention": True}
