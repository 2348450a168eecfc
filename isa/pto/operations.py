"""The families of PTO operations, and the tile operation that each tensor operation becomes."""

from collections.abc import Mapping

from tilewright.isa.dtypes import FLOATS
from tilewright.isa.pto.ir import Op

_WITH_SCALAR_FORM = ("add", "sub", "mul", "max", "min", "and", "or", "xor", "shl", "shr")
FLOAT_BINARY = ("fadd", "fsub", "fmul", "fdiv", "fmax", "fmin", "fcmp")
FLOAT_UNARY = ("fsqrt", "frecip", "frsqrt", "fexp", "flog", "ftanh", "ferf", "fcvt", "itof", "ftoi")
#: Calls the overlay's instruction that is its attribute `instruction`.
LANE = "lane"

ELEMENTWISE: Mapping[str, str] = {
    **{name: f"T{name.upper()}" for name in _WITH_SCALAR_FORM},
    "cast": "TCVT",
    **{name: f"tw.{name}" for name in ("clz", "round_shift", "scale", "qmul", "qadd", "lookup", LANE)},
    **{name: f"tw.{name}" for name in (*FLOAT_BINARY, *FLOAT_UNARY, "reinterpret")},
}
MATRIX = ("conv2d", "matmul")
POOLS = ("pool_sum", "pool_max", "pool_min", "pool_prod")
MOVES = ("bitcast", "view", "take", "assemble")
#: These make, read and write tensors that change.
MEMORY = ("variable", "read", "write")
CONTROL = ("loop", "end_loop", "if", "else", "end_if", "check", "fence")

#: Declares a tensor at the tile level, and opens the stage that fills it.
DECLARE = "tw.tensor"
#: Works out the `Moving` scalar that the stage's control operation, or its `shifted` operations, use.
SCALAR = "tw.scalar"
TILE_MATRIX = ("tw.conv2d", "tw.depthwise", "tw.matmul")


def tile_name(op: Op) -> str:
    """The tile operation for an element-wise, matrix or pooling operation."""
    if op.name in _WITH_SCALAR_FORM and "scalar" in op.attributes:
        return ELEMENTWISE[op.name] + "S"
    return ELEMENTWISE.get(op.name, f"tw.{op.name}")


def selection_key(op: Op) -> str:
    """What an instruction must list under `implements` to run a tensor or tile operation."""
    name = op.name if op.name.startswith(("tw.", "T")) else tile_name(op)
    if name == ELEMENTWISE[LANE]:
        return f"tw.{op.attributes['instruction']}"
    return f"{name}.float" if "x" in op.operands and op.operands["x"].dtype in FLOATS else name
