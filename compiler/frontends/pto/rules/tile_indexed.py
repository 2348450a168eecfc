"""Accesses to memory at byte offsets that a tile holds."""

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.frontends.pto.rules.memory import bits_of
from tilewright.compiler.library import indexing
from tilewright.compiler.library.emitter import Emitter, machine_type
from tilewright.compiler.library.integers import cast, compare
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Op, Value


def _places(e: Emitter, operands: Operands, role: str, dtype: str) -> Value:
    """Checks all the byte offsets before any access, and turns them into elements."""
    size, offsets = item_bytes(dtype), cast(e, operands["idx"], "u32")
    if "p" in operands:
        offsets = e.elementwise("mul", offsets, cast(e, operands["p"], "u32"))
    last = (operands[role].type.bytes // size - 1) * size
    nearest = e.elementwise("and", e.elementwise("min", offsets, last), (1 << 31) - size)
    e.check_none(compare(e, "ne", offsets, nearest), "has an offset that is misaligned or outside its memory")
    return e.elementwise("shr", offsets, size.bit_length() - 1) if size > 1 else offsets


def _gather(e: Emitter, op: Op, operands: Operands) -> Value:
    dtype, mask = machine_type(op.result.type.dtype), operands.get("p")
    places = _places(e, operands, "from", dtype)
    result = e.variable(places.shape, dtype, bits_of(op.attributes["fill"], dtype) if mask else None)
    return indexing.gather(e, operands["from"], places, result, mask)


def _scatter(e: Emitter, op: Op, operands: Operands) -> tuple[()]:
    places = _places(e, operands, "into", operands["a"].dtype)
    indexing.scatter(e, operands["a"], operands["into"], places, operands.get("p"))
    return ()


def _compare_and_swap(e: Emitter, op: Op, operands: Operands) -> Value:
    places = _places(e, operands, "into", operands["new"].dtype)
    return indexing.compare_and_swap(e, operands["into"], places, operands["expect"], operands["new"])


def _prefetch(e: Emitter, op: Op, operands: Operands) -> tuple[()]:
    e.note("lowering", "expansion into its check alone, as the machine has no cache")
    return ()


RULES: dict[str, Rule] = {
    "TPREFETCH": _prefetch,
    **dict.fromkeys(("MGATHER", "MGATHER_MASK"), _gather),
    **dict.fromkeys(("MSCATTER", "MSCATTER_MASK"), _scatter),
    "MGATHER_CAS": _compare_and_swap,
    "GMOV": lambda e, op, operands: operands["a"],
}
COPIES = dict.fromkeys(RULES, True)
