"""The families of primitives, and their names on tensors and on tiles."""

from collections.abc import Mapping

from tilewright.isa.dtypes import FLOATS
from tilewright.isa.pto.ir import Op

_WITH_SCALAR_FORM = ("add", "sub", "mul", "max", "min", "and", "or", "xor", "shl", "shr")
FLOAT_BINARY = ("fadd", "fsub", "fmul", "fdiv", "fmax", "fmin", "fcmp")
FLOAT_UNARY = ("fsqrt", "frecip", "frsqrt", "fexp", "flog", "ftanh", "ferf", "fcvt", "itof", "ftoi")
_LANES = ("requantize", "qadd", "qmul", "lookup", "clz", "round_shift")
_FLOAT_LANES = (*FLOAT_BINARY, *FLOAT_UNARY, "reinterpret")
#: Calls the overlay's instruction that is its attribute `instruction`.
LANE = "lane"
PRODUCTS, CONVOLUTIONS = ("qmatmul", "fmatmul"), ("qconv2d", "fconv2d")
MATRIX = (*PRODUCTS, *CONVOLUTIONS)
POOLS = ("pool_sum", "pool_max", "pool_min", "pool_prod")
MOVES = ("bitcast", "view", "take", "assemble")
#: These make, read and write tensors that change.
MEMORY = ("segment", "read", "write")
CONTROL = ("loop", "if", "shape_check", "barrier", "last_iteration")

_ON_TILES: Mapping[str, str] = {
    **{name: f"tw.{name}" for name in (*_LANES, *_FLOAT_LANES, LANE, *MATRIX, *POOLS)},
    **{name: f"T{name.upper()}" for name in _WITH_SCALAR_FORM},
    **{"cast": "TCVT", "requantize": "tw.scale", "qmatmul": "tw.matmul", "qconv2d": "tw.conv2d"},
}
ELEMENTWISE = {name: _ON_TILES[name] for name in (*_WITH_SCALAR_FORM, "cast", *_LANES, LANE, *_FLOAT_LANES)}


def _spellings(*primitives: str) -> dict[str, str]:
    """The primitive behind each operation, on tensors and on tiles."""
    return {name: each for each in primitives for name in (each, _ON_TILES[each])}


MATRIX_NAMES = _spellings("qconv2d", "qmatmul") | {"tw.depthwise": "qconv2d"}
FLOAT_MATRIX_NAMES = _spellings("fconv2d", "fmatmul")
POOL_NAMES, LANE_NAMES, FLOAT_LANE_NAMES = _spellings(*POOLS), _spellings(*_LANES), _spellings(*_FLOAT_LANES)
TILE_MATRIX = (*(_ON_TILES[name] for name in MATRIX), "tw.depthwise")
TILE_PRODUCTS = tuple(_ON_TILES[name] for name in PRODUCTS)


def tile_name(op: Op) -> str:
    """The tile operation for an element-wise, matrix or pooling operation."""
    return _ON_TILES.get(op.name, op.name) + "S" * (
        op.name in _WITH_SCALAR_FORM and "scalar" in op.attributes
    )


def selection_key(op: Op) -> str:
    """What an instruction must list under `implements` to run a tensor or tile operation."""
    name = tile_name(op)
    if name == ELEMENTWISE[LANE]:
        return f"tw.{op.attributes['instruction']}"
    if "x" in op.operands and op.operands["x"].dtype in FLOATS:
        return name.replace("tw.f", "tw.") + ".float"
    return name
